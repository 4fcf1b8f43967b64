"""The runtime routines that are written in Python, and compiled when a program needs one."""
