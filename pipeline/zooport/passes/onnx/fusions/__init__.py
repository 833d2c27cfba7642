"""Rules that fuse nodes into weights or into standard operators; see `docs/fusions.md`."""

from zooport.passes.onnx.fusions import affine

RULES = [*affine.RULES]
