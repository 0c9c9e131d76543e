"""The array code that several subjects share: no files, no Dask, no study settings."""
