"""Parameters in, series out."""
