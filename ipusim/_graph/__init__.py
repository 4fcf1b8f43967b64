"""The implementation of `ipusim.graph`."""
