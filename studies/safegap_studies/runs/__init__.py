"""What every study shares: config, claims, the run folder, progress and the report."""
