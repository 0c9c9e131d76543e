"""The mathematics of inversion by likelihood. Arrays in, arrays out."""
