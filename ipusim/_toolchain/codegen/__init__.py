"""The compiler's back end: LLVM's IR, or IR made in Python, becomes assembly for the tile."""
