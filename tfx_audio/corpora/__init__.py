"""What a corpus holds: folders, archives and manifests become references to clips."""
