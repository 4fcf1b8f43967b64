"""The linker, the image that it makes, and the runtime routines that it adds."""
