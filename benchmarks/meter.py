"""Run a command and write down what its whole process tree used. Linux only.

    python meter.py RESULT.json COMMAND...

This process adopts every orphan below it, so the kernel's accounts include processes that were
short-lived, in another session, or killed and never waited for. It imports little, because a
child's recorded peak starts from its parent's size.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import resource
import select
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.02
LINGER_SECONDS = 30.0


def own_peak(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def own_cpu(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def reap_orphans() -> None:
    deadline = time.monotonic() + LINGER_SECONDS
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(POLL_SECONDS)
        sys.exit(f"the command left processes running for {LINGER_SECONDS:g} s")


def main(result: str, *command: str) -> int:
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("this system does not let a process adopt orphans")
    start = time.perf_counter()
    pid = os.posix_spawnp(command[0], command, os.environ)
    ended, driver_peak = os.pidfd_open(pid), 0
    while not select.select([ended], [], [], POLL_SECONDS)[0]:
        driver_peak = max(driver_peak, own_peak(pid))
    wall = time.perf_counter() - start
    driver_cpu = own_cpu(pid)  # readable until the process is waited for
    status = os.waitpid(pid, 0)[1]
    reap_orphans()
    tree = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage = {
        "wall": wall,
        "cpu": tree.ru_utime + tree.ru_stime,
        "peak": max(tree.ru_maxrss * 1024, driver_peak),
        "driver_cpu": driver_cpu,
        "driver_peak": driver_peak,
    }
    Path(result).write_text(json.dumps(usage))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
