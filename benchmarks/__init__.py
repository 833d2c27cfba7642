"""Measures zooport beside its peers and the limit. See README.md in this folder."""
