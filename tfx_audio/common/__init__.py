"""What every layer needs: errors, argument checks and progress."""
