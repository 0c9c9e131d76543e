"""Moved to ratio/maths/filtering.py."""

from hpcluq.inversion.ratio.maths.filtering import filter_series

__all__ = ["filter_series"]
