"""The Zarr layout, and what counts as complete in it."""
