"""The path by which plug-ins written for zooport 0.1 import the TFLite dialect."""

from zooport.dialects.tflite.dialect import TfliteDialect

__all__ = ["TfliteDialect"]
