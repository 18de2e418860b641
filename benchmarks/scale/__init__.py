"""turnkeep alone, at sizes and loads that the peers are not run at."""
