"""Comparing a net in one runtime with its translation in another."""

from zooport.verify.translation.verifier import compare_across

__all__ = ["compare_across"]
