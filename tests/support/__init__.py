"""What several test modules share: builders, samples and oracles."""
