"""Lowers a graph to steps, and gives its data and code addresses."""
