"""Reads source text: locations, diagnostics, expressions and the C preprocessor."""
