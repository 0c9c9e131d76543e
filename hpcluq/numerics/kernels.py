"""Moved to pairwise.py."""

from hpcluq.numerics.pairwise import squared_distances, tiles

__all__ = ["squared_distances", "tiles"]
