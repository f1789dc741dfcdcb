"""What `inspect` finds, and the report."""
