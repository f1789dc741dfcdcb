"""File systems, archives and locks."""
