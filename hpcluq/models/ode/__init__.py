"""Ordinary differential equations as models."""

LANES = 16  # members that the compiled methods solve side by side
