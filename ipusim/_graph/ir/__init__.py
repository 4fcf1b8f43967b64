"""Represents what a user builds: variables, views, compute sets and control programs."""
