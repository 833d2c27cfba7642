"""What a net is, and how it is read and written."""

__version__ = "0.2.0"
