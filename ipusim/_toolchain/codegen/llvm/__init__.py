"""Reads the text of an LLVM module, as clang writes it, into the IR."""
