"""Builds, saves and loads the graph profile and the execution profile."""
