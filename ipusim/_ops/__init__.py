"""Builds operations from kernels: checks arguments, places the work and adds compute sets."""
