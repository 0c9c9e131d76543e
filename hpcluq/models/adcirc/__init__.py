"""ADCIRC as a model, and its files."""
