"""What every layer needs: errors, chips, files, logging and text."""
