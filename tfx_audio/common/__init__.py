"""What every layer needs: errors, sizes, options and file access. Imports only the standard library."""
