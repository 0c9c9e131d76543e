"""A Predictor learned from members, with its error."""
