"""References to bundles to shards. Only bundle numbers ever cross a Beam stage boundary."""
