"""The rows and columns of manifests."""
