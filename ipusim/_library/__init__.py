"""Chooses our own kernels and fills their vertex state. It knows nothing of graphs."""
