"""The host runtime serves running tiles, watches them and explains why they stopped.

`executor.Executor` is its one entry point, and the other modules are its parts.
"""
