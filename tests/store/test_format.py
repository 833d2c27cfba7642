"""Every release must open the frozen stores whole. Never edit one that has been released.

`format-1/` was written by the first release, and `format-2/` by `freeze.py`.
"""

import base64
import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
import zarr
from blake3 import blake3

import zooport
from tests.store.simulation import tensor_bytes, weights_file
from tests.support.zoos import assert_computes, assert_sound, cli, cli_json, numbers, opened
from zooport_codecs.formats import read_net

FROZEN = Path(__file__).with_name("format-1")
NET = "onnx/net.onnx"


@pytest.fixture
def frozen(tmp_path, in_process):
    return shutil.copytree(FROZEN, tmp_path / "frozen")


def test_every_version_tag_and_record_opens(frozen, tmp_path):
    assert_sound(frozen)
    history = opened(frozen).history()
    assert len(history) == 9
    kinds = [version.kind for version in history[NET]]
    assert kinds == ["convert", "convert", "migrate", "rollback"]
    for version in (version for versions in history.values() for version in versions):
        out = tmp_path / version.id
        assert zooport.export(frozen, out, str(version)).ok
        header = opened(frozen).header(version)
        if header.format == "file":
            digest = blake3((out / version.model).read_bytes()).hexdigest()
            assert header.source_digest == f"blake3:{digest}"
        else:
            assert read_net(out / version.model).format == header.format
        if version.model == NET:
            assert_computes(out / NET, seed=0)
    assert {model["number"] for model in cli_json("ls", frozen, "--tag=first")["models"]} == {1}
    for run in cli_json("log", frozen)["runs"]:
        if run["command"] in ("convert", "migrate"):
            cli("report", frozen, tmp_path / "report.html", "--run", run["id"])


def test_it_can_still_be_written_to(frozen, zoo):
    assert zooport.convert(zoo, frozen, verify="off").ok
    cli("rollback", frozen, f"{NET}@first")
    cli("gc", frozen, "--keep-last=1")
    assert numbers(frozen)[NET] == [1, 5]
    assert_sound(frozen)
    assert (frozen / "store.yaml").read_bytes() == (FROZEN / "store.yaml").read_bytes()


def test_a_store_with_a_copy_of_an_array_a_trace_and_a_tags_history(tmp_path, in_process):
    store = shutil.copytree(FROZEN.with_name("format-2"), tmp_path / "store")
    name = "a.safetensors"
    assert (store / "store.yaml").read_text().startswith("zooport_store: 2\n")
    assert_sound(store)
    (copy,) = store.glob("weights.zarr/*-1")
    assert zarr.open_array(copy, mode="r")[...].tobytes() in weights_file(["old"])

    record = cli_json("gc", store, "--keep-last=1")
    assert (record["arrays"], record["traces"]) == (1, ["machine4.1"])
    assert zooport.export(store, tmp_path / "out", f"{name}@prod").ok
    assert (tmp_path / "out" / name).read_bytes() == weights_file(["shared", "old"])

    # Only the tag's history has kept this version.
    assert numbers(store) == {name: [2, 3], "repo": [1]}
    assert zooport.copy(store, tmp_path / "backup").ok
    assert (tmp_path / "backup" / "weights.zarr" / copy.name).is_dir()
    (change,) = zooport.rollback(tmp_path / "backup", tag="prod").tags["prod"]
    assert change.new_version.number == 2
    assert_sound(tmp_path / "backup")

    # Without the trace, the same model goes back to the array at its address.
    cli("gc", store, "--forget=machine4.1")
    assert zooport.convert(tmp_path / "out", store, prefix="again").ok
    assert copy.with_name(copy.name.removesuffix("-1")).is_dir()
    assert cli_json("diff", store, name, f"again/{name}")["identical"]
    assert_sound(store)


def test_a_store_with_a_labelled_bundle():
    bundle = zooport.open_store(FROZEN.with_name("format-2")).load("repo")
    assert bundle.info.header.labels == {"owner": "search"}
    assert bundle.members["a.safetensors"].weights["t0"].numpy().tobytes() == tensor_bytes("shared")


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def tensors_in(data):
    if isinstance(data, dict) and "$tensor" in data:
        yield data["$tensor"]
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from tensors_in(item)


def test_a_reader_written_from_the_specification_needs_none_of_our_code():
    arrays = inline = 0
    for path in FROZEN.glob("models/**/*.yaml"):
        text = path.read_bytes()
        document = yaml.safe_load(text)
        head, body = text.split(b"\n", 2)[2].split(b"\nnet:\n")
        assert sha256(head + b"\n") == document["checksum"]
        assert sha256(b"net:\n" + body) == document["graph_digest"]
        assert path.stem.endswith(document["checksum"][:12])
        for tensor in tensors_in(document["net"]):
            dtype, shape = tensor["dtype"], tensor["shape"]
            if "array" in tensor:
                carriers = zarr.open_array(FROZEN / "weights.zarr" / tensor["array"], mode="r")[...]
                name = f"{dtype} {','.join(map(str, shape))}\n".encode()
                assert sha256(name + carriers.tobytes()) == tensor["array"]
                arrays += 1
            elif "base64" in tensor:
                assert len(base64.b64decode(tensor["base64"])) % np.prod(shape, dtype=int) == 0
            elif "data" in tensor:
                assert np.array(tensor["data"], dtype).size == np.prod(shape)
                inline += 1
    assert arrays > 10
    assert inline > 10
