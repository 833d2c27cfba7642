"""Write a store that uses all of the newest format: `python -m tests.store.freeze FOLDER`."""

import sys
from pathlib import Path

import pytest

from tests.store.simulation import World, command, convert

NAME = "a.safetensors"


def cut_off_at_the_arrays():
    lost = []

    def intercept(verb, key, land):
        if lost or (verb == "delete" and key.startswith("weights.zarr/")):
            lost.append(key)
            raise TimeoutError
        return land()

    return intercept


def freeze(folder):
    with pytest.MonkeyPatch.context() as patch:
        world = World(patch)
        convert(world, {NAME: ["shared", "old"]})
        convert(world, {NAME: ["shared", "new"]})
        command(world, "tag", "before", [])
        command(world, "gc", intercept=cut_off_at_the_arrays())
        convert(world, {NAME: ["shared", "old"]})
        command(world, "tag", "prod", [f"{NAME}@2"])
        command(world, "tag", "prod", [])
        command(world, "untag", "before")
        convert(world, {f"repo/{NAME}": ["shared"]}, bundle="repo", label={"owner": "search"})
    for key, (data, _) in world.files.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)


if __name__ == "__main__":
    freeze(Path(sys.argv[1]))
