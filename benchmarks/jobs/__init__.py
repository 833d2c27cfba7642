"""Programs that the benchmark runs, each in a fresh process."""
