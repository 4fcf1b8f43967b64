"""Serves Poplar's C++ host API from `ipusim.graph` and `ipusim.ops`.

docs/internals/host-api.md explains the design.
"""
