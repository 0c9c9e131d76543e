"""MOCU, and the cost of synchronising a Kuramoto network. Arrays in, arrays out."""
