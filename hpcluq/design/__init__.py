"""Which experiment should be run next? The answer is by the mean objective cost of uncertainty (MOCU)."""
