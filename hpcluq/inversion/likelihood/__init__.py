"""Inversion by a model of the observations' errors."""
