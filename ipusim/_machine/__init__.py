"""The C core, the tiles of a device, and the loops that drive them."""
