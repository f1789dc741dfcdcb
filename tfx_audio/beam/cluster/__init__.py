"""Beam plans, and Dask or Spark schedules and retries. This is the adapter between them."""
