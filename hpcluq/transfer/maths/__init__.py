"""Transition matrices: their priors, their fits and their coherent sets. Arrays in, arrays out."""
