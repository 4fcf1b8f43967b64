"""The implementation of `ipusim.sweep`."""
