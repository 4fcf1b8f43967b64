"""The graph profile and the execution profile."""
