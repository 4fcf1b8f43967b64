"""The sync and exchange controller, which runs control programs on the tiles."""
