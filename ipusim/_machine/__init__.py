"""Binds the C core, holds the tiles of a device, and drives them."""
