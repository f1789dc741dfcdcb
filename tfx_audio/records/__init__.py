"""The storage format: records, shards, the index, and their writers and readers."""
