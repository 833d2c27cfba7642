"""Small models, and ways to run and inspect whole jobs."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import onnx
from click.testing import CliRunner

from tests.support.onnx_models import assert_same_outputs, parse, run
from tests.support.shared import ROOT
from zooport.cli import cli as commands
from zooport_codecs.storage import Location
from zooport_codecs.store import Store
from zooport_codecs.store.check import check

IMAGE = {"x": np.random.default_rng(0).normal(size=(2, 8, 6, 6)).astype(np.float32)}
COMMAND = [sys.executable, "-m", "zooport"]


def convnet(seed=0, head_seed=None):
    """Five nodes, of which the default passes leave three, and two weights of over 1 KiB."""

    def normal(seed, *shape):
        return np.random.default_rng(seed).normal(size=shape).astype(np.float32)

    scale, bias, mean, variance = normal(seed, 4, 8)
    return parse(
        """net (float[batch, 8, 6, 6] x) => (float[batch, 8, 2, 2] y) {
            a = Conv(x, body)
            b = BatchNormalization(a, scale, bias, mean, variance)
            c = Relu(b)
            d = Identity(c)
            y = Conv(d, head)
        }""",
        body=normal(seed, 8, 8, 3, 3) / 8,
        head=normal(1000 + (seed if head_seed is None else head_seed), 8, 8, 3, 3) / 8,
        scale=scale,
        bias=bias,
        mean=mean,
        variance=1 + variance**2,
    )


def save_convnet(path, seed=0, head_seed=None, external=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = path.with_name(f"{path.name}.data")
    data.unlink(missing_ok=True)
    onnx.save(convnet(seed, head_seed), path, save_as_external_data=external, location=data.name)
    return path


def assert_computes(path, seed, head_seed=None):
    assert_same_outputs(run(path, IMAGE), run(convnet(seed, head_seed), IMAGE))


def opened(store, options=None):
    return Store.open(Location.of(store, options))


def assert_sound(store, options=None):
    assert check(opened(store, options), read_data=True).problems == []


def statuses(result):
    return {model.name: model.status for model in result.models}


def numbers(store, options=None):
    history = opened(store, options).history()
    return {name: [version.number for version in versions] for name, versions in history.items()}


def arrays(store):
    return {path.name for path in (store / "weights.zarr").iterdir() if path.is_dir()}


def visible_files(folder):
    paths = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in paths if not path.startswith("."))


def cli(*args, status=0):
    """The command's result, from this process."""
    result = CliRunner().invoke(commands, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def cli_json(*args, status=0):
    return json.loads(cli(*args, "--json", status=status).stdout)


def start(*args, env=None, **options):
    """The real command, in a process of its own."""
    return subprocess.Popen(
        [*COMMAND, *map(str, args)],
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    assert "Traceback" not in err
    return out, err


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def with_plugins(folder, entry_points):
    """An environment in which a distribution with these entry points is installed."""
    info = folder / "plugins" / "test_plugins-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: test-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    return {"PYTHONPATH": os.pathsep.join([str(info.parent), str(ROOT)])}
