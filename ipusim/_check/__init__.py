"""Static rules and loop timing, on decoded instructions."""

from ipusim._check.findings import Finding, check

__all__ = ["Finding", "check"]
