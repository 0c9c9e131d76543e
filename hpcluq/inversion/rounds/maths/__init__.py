"""The mathematics of rounds: arrays in, arrays out."""
