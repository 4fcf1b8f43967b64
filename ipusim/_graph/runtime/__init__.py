"""Loads a compiled graph onto tiles and runs it."""
