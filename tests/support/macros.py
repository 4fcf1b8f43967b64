"""Names the macros that people define with -D, which no header of ours may use for itself."""

import string

USUAL_MACROS = (
    *string.ascii_uppercase,
    *("ARRAY", "COUNT", "INDEX", "MEMORY", "PRINT", "READ", "REAL", "SHAPE", "SIZE", "TEXT"),
    *("TILE", "TILES_PER_IPU", "TYPE", "WORKERS", "WRITE"),
)
