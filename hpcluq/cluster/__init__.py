"""Workers, behind a concurrent.futures executor."""
