"""Real processes: crashes, limits, signals and Dask."""

import json
import os
import random
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

import zooport
from tests.support.misbehaving import TRAP_FORMAT, set_trap, tries
from tests.support.zoos import (
    assert_sound,
    cli,
    finish,
    numbers,
    save_convnet,
    start,
    wait_for,
    with_plugins,
)
from zooport import isolation

pytestmark = pytest.mark.slow


@pytest.fixture
def traps(tmp_path):
    """A folder of harmless `.trap` files, which need no slow imports, and their environment."""
    folder = tmp_path / "traps"
    folder.mkdir()
    for index in range(12):
        set_trap(folder / f"fine{index}.trap", "nothing")
    (tmp_path / "tmp").mkdir()
    return folder, with_plugins(tmp_path, TRAP_FORMAT) | {"TMPDIR": str(tmp_path / "tmp")}


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and so would the commands that it starts."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_crash_a_hang_or_a_leak_fails_one_model_after_one_retry(traps, store):
    folder, env = traps
    actions = ["segfault", "segfault once", "hang", "eat"]
    logs = [set_trap(folder / f"{action}.trap", action) for action in actions]
    limits = ["--workers=2", "--timeout=12", "--memory=600MB"]
    out, _ = finish(start("convert", folder, store, "--json", *limits, env=env), status=3)
    errors = {m["name"]: m["error"] for m in json.loads(out)["models"] if m["error"]}
    assert errors.keys() == {"segfault.trap", "hang.trap", "eat.trap"}
    assert "crashed (SIGSEGV)" in errors["segfault.trap"]
    assert "took more than 12 s" in errors["hang.trap"]
    assert "needed more than 572 MiB" in errors["eat.trap"]
    assert [len(tries(log)) for log in logs] == [2, 2, 2, 2]
    assert all(gone(pid) for log in logs for pid in tries(log))
    assert len(numbers(store)) == 13
    assert_sound(store)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_leaves_no_process_and_the_next_run_does_the_rest(name, traps, store):
    folder, env = traps
    log = set_trap(folder / "slow.trap", "hang once")
    job = start("convert", folder, store, "--workers=2", env=env)
    wait_for(lambda: tries(log) and len(list(store.glob("models/*/*.yaml"))) == 12)
    children = psutil.Process(job.pid).children(recursive=True)
    assert len(children) == 2
    job.send_signal(getattr(signal, name))
    finish(job, status=-9 if name == "SIGKILL" else 130)
    wait_for(lambda: all(gone(child.pid) for child in children), seconds=30)
    assert_sound(store)

    out, _ = finish(start("convert", folder, store, "--json", env=env))
    assert [m["name"] for m in json.loads(out)["models"] if m["published"]] == ["slow.trap"]
    assert not list(folder.with_name("tmp").glob("zooport-*"))
    cli("gc", store)


def test_sigkill_at_random_moments(tmp_path, store):
    folder, rng = tmp_path / "files", random.Random(0)
    folder.mkdir()
    for index in range(150):
        (folder / f"{index}.bin").write_bytes(rng.randbytes(50_000))
    command = ["convert", folder, store, "--files=*", "--workers=2"]
    for count in (1, 20, 45, 70):
        job = start(*command)
        wait_for(lambda count=count: len(list(store.glob("weights.zarr/*/"))) > count)
        children = psutil.Process(job.pid).children()
        job.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):  # it ends by itself once its parent has
                child.kill()
        job.communicate()
        wait_for(lambda children=children: all(gone(child.pid) for child in children))
        assert_sound(store)
    finish(start(*command))
    assert list(numbers(store).values()) == [[1]] * 150
    cli("gc", store)
    assert not list(store.glob("weights.zarr/*/.*"))
    assert_sound(store)


def test_two_runs_at_once(traps, store):
    folder, env = traps
    log = set_trap(folder / "gate.trap", "wait")
    jobs = [start("convert", folder, store, env=env) for _ in range(2)]
    wait_for(lambda: len(tries(log)) == 2)
    assert "in use" in cli("gc", store, status=1).stderr
    log.with_name(f"{log.name}.go").touch()
    warnings = "".join(finish(job)[1] for job in jobs)
    assert "another run published at the same time" in warnings
    assert len(numbers(store)) == 13
    assert_sound(store)


def test_a_script_needs_no_main_guard_and_may_be_in_an_event_loop(zoo, store, tmp_path):
    script = tmp_path / "nightly.py"
    script.write_text(
        "import asyncio, sys, zooport\n"
        "async def as_in_a_notebook():\n"
        "    return zooport.convert(*sys.argv[1:], workers=1, verify='off')\n"
        "print([model.status for model in asyncio.run(as_in_a_notebook()).models])\n"
    )
    done = subprocess.run([sys.executable, script, zoo, store], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("['converted', 'converted']\n", "")


def test_the_callers_client_is_used_and_left_open(zoo, store):
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with Client(processes=False, n_workers=1, set_as_default=False, **local) as client:
        assert zooport.convert(zoo, store, client=client).ok
        (worker,) = client.cluster.workers.values()
        assert worker.state.executed_count == 2
        assert client.submit(abs, -1).result() == 1


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(zoo, store):
    import pty

    leader, follower = pty.openpty()
    command = [sys.executable, "-m", "zooport", "convert", zoo, store, "--passes=none"]
    env = {**os.environ, "TERM": "xterm"}
    job = subprocess.Popen(command, stderr=follower, stdout=subprocess.DEVNULL, env=env)
    os.close(follower)
    shown = b""
    try:
        while data := os.read(leader, 4096):
            shown += data
    except OSError:  # how Linux says that the other end has closed
        os.close(leader)
    assert job.wait() == 0
    assert "━" in shown.decode()
    assert "2/2" in shown.decode()
    save_convnet(zoo / "a.onnx", seed=3)
    _, err = finish(start(*command[3:]))
    assert err.startswith("[1/1] converted a.onnx (")


def test_a_sandbox_passes_on_errors_and_survives_crashes():
    sandbox = isolation.Sandbox()
    try:
        with pytest.raises(ValueError, match="invalid literal"):
            sandbox.call(int, "x")
        with pytest.raises(isolation.CrashError, match="SIGABRT"):
            sandbox.call(os.abort)
        assert sandbox.call(print, "noise") is None
        assert sandbox.call(os.getpid) != os.getpid()
    finally:
        sandbox.close()
