"""The shared knowledge of each format: its constants, its shapes and how to call its runtime."""
