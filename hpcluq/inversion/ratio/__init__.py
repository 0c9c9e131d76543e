"""Inversion by a density ratio on learned quantities of interest, as in the LUQ paper."""
