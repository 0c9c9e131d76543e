"""Which code a user's function runs, and whether it has changed."""
