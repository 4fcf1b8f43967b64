"""Runs control programs on the tiles, with their syncs and exchanges."""
