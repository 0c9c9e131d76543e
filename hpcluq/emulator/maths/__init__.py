"""The mathematics of emulation: arrays in, arrays out."""
