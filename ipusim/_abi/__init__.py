"""The vertex ABI: fields, state layouts, stacks and the rules of tile memory."""
