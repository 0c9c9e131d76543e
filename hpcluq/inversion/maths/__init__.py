"""The mathematics that the methods of inversion share. Arrays in, arrays out."""
