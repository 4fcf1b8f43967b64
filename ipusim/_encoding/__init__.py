"""The instruction table as Python sees it: encode, decode and print."""
