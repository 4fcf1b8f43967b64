"""The rules that make the compiler insert a copy, each with its meaning and the way around it."""

COPY_RULES = {
    "otherTile": "The data lies on another tile. Map it to the vertex's tile, if it can go there.",
    "partlyOtherTile": (
        "Part of the data lies on other tiles, and a field is one buffer, so the part that is here"
        " is copied too. Give the other part, such as a halo, a field of its own."
    ),
    "notContiguous": (
        "The data is on the tile, but in several pieces. Lay the variable out in the order in which"
        " the vertex reads it, or pass the pieces as a list of rows."
    ),
    "alignment": (
        "The data does not start at the field's alignment. Pad the variable, or give the field a"
        " smaller align= if the codelet allows it."
    ),
    "sharedWord": (
        "An output shares a 32-bit word with other elements, and stores write whole words. Cut the"
        " tensor at multiples of 4 bytes."
    ),
    "aliasing": (
        "The compute set also writes this input, which must keep its earlier values. Write to"
        " another variable, or use one InOut field."
    ),
    "apart": (
        "A constraint keeps the field in other memory elements than a second field, but their data"
        " cannot be moved apart. Give each a variable of its own."
    ),
    "pinned": "The field is pinned by address=, so it has a buffer there.",
    "pointerReach": (
        "The field's scaled pointer cannot reach all of memory, so it has a buffer that it can"
        " reach. Use a wider layout."
    ),
    "resident": (
        "An earlier graph placed the data, and it lacks the alignment or the memory region that"
        " the field requires."
    ),
    "staging": (
        "The exchange carries whole aligned words. Parts of words, and many small pieces, arrive in"
        " a buffer and are copied from there. Exchange long runs of whole words."
    ),
    "overlap": "The two ends of the Copy overlap, so it goes through a buffer.",
    "transpose": "The Copy transposes, so it gathers blocks, turns them and scatters them.",
}
