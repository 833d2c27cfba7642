"""An example zooport plug-in. `docs/extending.md` walks through it."""
