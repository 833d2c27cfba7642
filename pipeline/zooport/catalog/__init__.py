"""Reading and maintaining a store. Nothing here imports Dask."""

from zooport.catalog.model import Model, ModelInfo
from zooport.catalog.model_store import ModelStore, open_store
from zooport.catalog.weight import Weight

__all__ = ["Model", "ModelInfo", "ModelStore", "Weight", "open_store"]
