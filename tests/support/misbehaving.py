"""Plug-ins that go wrong on purpose."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np

from zooport import isolation
from zooport.passes import PassSet
from zooport.rewrite import op, rule
from zooport_codecs.formats.file import PlainFile

TRAP_FORMAT = "[zooport.formats]\ntrap = tests.support.misbehaving:TRAP\n"


class Trap(PlainFile):
    """A `.trap` file holds what to do when it is decoded, and a path in which to log each try."""

    name = "trap"
    suffixes = (".trap",)

    def decode(self, source, version=None):
        action, log = source.main.head(1000).decode().splitlines()[:2]
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        first_try = len(tries(Path(log))) == 1
        if action == "segfault" or (action == "segfault once" and first_try):
            ctypes.string_at(0)
        if action == "hang" or (action == "hang once" and first_try):
            time.sleep(600)
        if action == "eat":
            hoard = [np.ones(1 << 24) for _ in range(8)]
            time.sleep(600 * bool(hoard))
        while action.startswith("wait") and not Path(f"{log}.go").exists():
            time.sleep(0.01)
        if action == "wait, then eat 400 MB":
            hoard = [np.ones(50_000_000)]
            time.sleep(len(hoard))  # long enough to be measured
        return super().decode(source)


TRAP = Trap()


def set_trap(path, action):
    log = path.parent.with_name(f"{path.name}.log")
    log.touch()
    path.write_text(f"{action}\n{log}\n" + "padding " * 200)
    return log


def tries(log):
    return list(map(int, log.read_text().split()))


def hold(size):
    held = np.ones(size, np.uint8)
    time.sleep(600)
    return held.size


def hold_here_and_in_a_runtime(size, limit):
    """Take `size` bytes in this process and again in a runtime's, and return why that ended."""
    held = np.ones(size, np.uint8)
    try:
        return isolation.isolated(hold, held.size, memory=limit, timeout=60)
    except isolation.CrashError as error:
        return str(error)


@rule(op("Relu", "x"))
def drop_relu(m, x):
    """Take Relu for the identity, which it is not."""
    return x


@rule(op("Relu", "x"))
def trip_over_relu(m, x):
    """Crash."""
    return 1 / 0


WRONG = PassSet([drop_relu])
CRASHING = PassSet([trip_over_relu])
