"""Models the exchange fabric, and the time that messages take on it."""
