"""Object code before linking, and the ELF and .gp files that hold it."""
