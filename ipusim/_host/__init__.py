"""The host's runtime: it serves running tiles, watches them and explains why they stopped."""
