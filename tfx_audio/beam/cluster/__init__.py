"""Beam plans, and Dask or Spark runs and retries the tasks. This connects the two."""
