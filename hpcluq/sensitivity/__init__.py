"""Which parameters matter? The answer is by Sobol indices."""
