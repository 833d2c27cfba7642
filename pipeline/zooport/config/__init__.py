"""From a config file and flags to the settings of a run, and of each model in it."""

from zooport.config.settings import Settings

__all__ = ["Settings"]
