"""What every layer needs: errors, sizes, options and file access."""
