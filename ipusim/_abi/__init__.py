"""The vertex ABI defines fields, state layouts, stacks and the rules of tile memory."""
