"""The passes that work on the tile's own instructions, from selection to assembly text."""
