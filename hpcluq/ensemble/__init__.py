"""Draws, reads, runs and keeps members."""
