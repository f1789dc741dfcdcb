"""The ways in which corpora are arranged. Each turns files into references."""
