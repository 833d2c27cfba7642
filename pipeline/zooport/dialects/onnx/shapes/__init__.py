"""Symbolic inference of types, shapes and small values."""
