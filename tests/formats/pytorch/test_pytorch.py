import os
import zipfile
from collections import deque
from pathlib import Path

import numpy as np
import pytest

from tests.support import safetensors_models, sima_models
from tests.support.nets import mutations
from tests.support.weight_files import (
    Storage,
    View,
    checkpoint_members,
    read_exactly,
    run_with,
    save_checkpoint,
    save_members,
    write_checkpoint,
)
from zooport_codecs.errors import ErrorKind, ModelError
from zooport_codecs.formats import detect, read_net, write_net
from zooport_codecs.formats.containers import frame, pickles
from zooport_codecs.formats.pytorch import views
from zooport_codecs.graph import ArrayTensor


def addresses(values):
    return {name: value.const.digest() for name, value in values.items()}


def test_tensors_have_the_addresses_of_their_safetensors_twins(tmp_path):
    twin = read_exactly(safetensors_models.write_sample(tmp_path))
    assert addresses(read_exactly(write_checkpoint(tmp_path))) == addresses(twin)


def random_view(array, rng):
    steps = [rng.choice([1, 1, 1, 2, 3]) for _ in array.shape]
    starts = [rng.choice([0, 0, 0, 1, size - 1]) for size in array.shape]
    view = array[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
    if rng.random() < 0.2:
        view = np.broadcast_to(view, (2, *view.shape))
    return view.transpose(rng.permutation(view.ndim))


@pytest.mark.parametrize("seed", range(30))
def test_any_views_of_a_storage_have_numpy_s_values(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "BLOCK_BYTES", 64)
    monkeypatch.setattr(views, "_GATHER_SLAB_BYTES", 256)
    rng = np.random.default_rng(seed)
    storage = Storage(rng.normal(size=rng.integers(2, 7, rng.integers(1, 5))).astype("f4"))
    arrays = [random_view(storage.array, rng) for _ in range(4)]
    content = [View.of(array, storage) for array in arrays]
    values = read_exactly(save_checkpoint(tmp_path / "m.pt", content, int(rng.integers(2, 6))))
    for value, array in zip(values.values(), arrays, strict=True):
        np.testing.assert_array_equal(value.const.numpy(), array, strict=True)


def test_tied_transposed_and_adjacent_tensors_are_not_also_kept_in_the_frame(tmp_path):
    fused, square = Storage(np.ones((300, 100), "f4")), Storage(np.eye(200, 100, dtype="f4"))
    content = {name: View.of(fused.array[n * 100 :][:100], fused) for n, name in enumerate("qkv")}
    content |= {"tied": content["q"], "transposed": View.of(square.array.T, square)}
    path = save_checkpoint(tmp_path / "m.pt", content)
    assert list(read_exactly(path)) == list(content)
    assert sum(piece.size for piece in read_net(path).extras["frame"]) < 2000


def test_names_follow_the_keys_through_any_containers(tmp_path):
    one = View.of(np.float32(1))
    content = {"state": {0: {"step": one}}, "list": [0.5, (one,)], "queue": deque([one])}
    content |= {"self": content, "text": "x" * 99_999, "big": 1 << 9999, "set": {1}}
    values = read_exactly(save_checkpoint(tmp_path / "m.pt", content))
    assert list(values) == ["state.0.step", "list.1.0", "queue.0"]


def test_a_bool_that_is_neither_0_nor_1_comes_back(tmp_path):
    flags = View.of(np.uint8([0, 1, 7]).view(bool))
    values = read_exactly(save_checkpoint(tmp_path / "m.pt", {"flags": flags}))
    assert values["flags"].const.numpy().tolist() == [False, True, True]


def test_the_pickle_is_never_run_and_what_it_would_import_is_listed(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = save_checkpoint(tmp_path / "m.pt", {"a": Call(), "w": View.of(np.float32(1))})
    assert list(read_exactly(path)) == ["w"]
    assert not (tmp_path / "ran").exists()
    assert f"{os.mkdir.__module__}.mkdir" in read_net(path).extras["globals"]


def test_only_a_checkpoint_is_taken_for_one(tmp_path):
    checkpoint = write_checkpoint(tmp_path).read_bytes()
    sima = sima_models.write_sample(tmp_path).read_bytes()
    for name in ("pytorch_model.bin", "m.pth.tar", "M.CKPT"):
        assert detect(name, checkpoint[:4096]).name == "pytorch"
    for data in (b"", np.ones(99, "f4").tobytes(), sima_models.zipped({"a/b.pkl": b""})):
        assert detect("weights.bin", data) is None
    for name in ("m.sima", "m.bin", "m.pt"):
        assert detect(name, sima[:4096]).name == "sima"


def test_a_tensor_that_changed_size_is_not_written(tmp_path):
    net = read_net(write_checkpoint(tmp_path))
    next(iter(net.graph.declared)).const = ArrayTensor(np.ones(99_999, "f4"))
    with pytest.raises(ModelError, match="changed size"):
        write_net(net, tmp_path / "out.pt")


FOUR = Storage(np.ones(4, "f4"))
GOOD = checkpoint_members(View(FOUR, 0, [4], [1]))
BAD, LIMIT = ErrorKind.BAD_FILE, ErrorKind.OVER_LIMIT
FAULTS = {
    "needs 20 bytes": (checkpoint_members(View(FOUR, 1, [4], [1])), BAD),
    "are impossible": (checkpoint_members(View(FOUR, 3, [4], [-1])), BAD),
    "strides are damaged": (checkpoint_members(View(FOUR, 0, [4], [])), BAD),
    "add up to more than": (checkpoint_members(View(FOUR, 0, [1 << 40], [0])), LIMIT),
    "65 axes": (checkpoint_members(View(FOUR, 0, [1] * 65, [1] * 65)), LIMIT),
    "more than 50 tensors": (checkpoint_members([View(FOUR, 0, [4], [1])] * 51), LIMIT),
    "more than 200 deep": ({"data.pkl": b"\x80\x02N" + b"\x85" * 3000 + b"."}, LIMIT),
    "4,000 opcodes": ({"data.pkl": b"\x80\x02" + b"N" * 5000 + b"."}, LIMIT),
    "lacks 'archive/data/0'": ({"data.pkl": GOOD["data.pkl"]}, BAD),
    "lacks the one data.pkl": ({"other": b""}, BAD),
    "TorchScript": (GOOD | {"constants.pkl": b""}, BAD),
    "big-endian": (GOOD | {"byteorder": b"big"}, ErrorKind.UNKNOWN_VERSION),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_faults_are_named(reason, tmp_path, monkeypatch):
    monkeypatch.setattr(frame, "MAX_TENSORS", 50)
    monkeypatch.setattr(pickles, "MAX_OPCODES", 4000)
    members, kind = FAULTS[reason]
    with pytest.raises(ModelError, match=reason) as caught:
        read_net(save_members(tmp_path / "m.pt", members))
    assert caught.value.kind is kind


def test_a_compressed_checkpoint_is_refused(tmp_path):
    with pytest.raises(ModelError, match="is compressed"):
        read_net(save_members(tmp_path / "m.pt", GOOD, zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize("part", ["zip", "pickle"])
def test_a_damaged_file_is_refused_or_comes_back_exactly(part, tmp_path):
    storage = Storage(np.arange(12, dtype="f4").reshape(3, 4))
    arrays = {"a": storage.array.T, "b": storage.array[:, 1:], "c": storage.array[1]}
    members = checkpoint_members({key: View.of(a, storage) for key, a in arrays.items()})
    path, refused = save_members(tmp_path / "m.pt", members), 0
    for data in mutations(path.read_bytes() if part == "zip" else members["data.pkl"], 600):
        if part == "zip":
            path.write_bytes(data)
        else:
            save_members(path, members | {"data.pkl": data})
        try:
            read_net(path)
        except ModelError:
            refused += 1
        else:
            read_exactly(path)
    assert 100 < refused < 590


@pytest.fixture(scope="module")
def by_torch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torch")
    run_with("torch", Path(__file__).with_name("write_with_torch.py"), folder)
    return folder


BY_TORCH = "tied module protocol_5 types views bare training quantised odd no_checksums"


@pytest.mark.parametrize("name", BY_TORCH.split())
def test_what_torch_writes_matches_its_twin(name, by_torch):
    twin = read_exactly(by_torch / f"{name}.safetensors")
    assert addresses(read_exactly(by_torch / f"{name}.pt")) == addresses(twin)


def test_torch_s_quantised_tensors_keep_their_scales(by_torch):
    values = read_exactly(by_torch / "quantised.pt")
    assert values["whole"].quant == {"scale": 0.5, "zero_point": 3}
    assert (values["rows"].quant["scale"].shape, values["rows"].quant["axis"]) == ((12,), 0)


@pytest.mark.parametrize(
    ("name", "reason"), [("legacy.bin", "before PyTorch 1.6"), ("script.pt", "TorchScript")]
)
def test_torch_s_other_files_are_refused_by_name(name, reason, by_torch):
    with pytest.raises(ModelError, match=reason):
        read_net(by_torch / name)
