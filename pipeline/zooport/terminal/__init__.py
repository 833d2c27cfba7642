"""This package shows things to a person at a terminal, or in a log."""
