"""This package turns a config file and flags into the settings of a run and of each model."""

from zooport.config.settings import Settings

__all__ = ["Settings"]
