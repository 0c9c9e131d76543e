"""What a stage is, and map-reduce over blocks."""
