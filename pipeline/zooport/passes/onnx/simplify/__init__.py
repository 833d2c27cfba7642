"""Rules that remove work without fusing operators."""
