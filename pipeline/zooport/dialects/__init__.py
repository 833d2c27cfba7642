"""What is known of each format, once: its constants, its shapes and how its runtime is run."""
