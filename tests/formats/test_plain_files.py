"""Files that are not nets are cut by their content."""

import random
from itertools import accumulate

import numpy as np
import pytest
from pyfastcdc import FastCDC

import zooport
from zooport_codecs.formats import Source, write_net
from zooport_codecs.formats.containers import byte_ranges, cutting
from zooport_codecs.formats.file import PLAIN_FILE
from zooport_codecs.graph import ArrayTensor

DATA = random.Random(0).randbytes(12 << 20)


def ends(pieces):
    return list(accumulate(piece.size for piece in pieces))


def test_the_cuts_do_not_depend_on_how_the_file_is_read(monkeypatch):
    chunker = FastCDC(512 << 10, min_size=256 << 10, max_size=2 << 20)
    expected = [chunk.offset + chunk.length for chunk in chunker.cut_buf(DATA)]
    assert ends(cutting.cut(ArrayTensor.of_bytes(DATA))) == expected

    whole = byte_ranges.TensorFile.readinto
    monkeypatch.setattr(
        byte_ranges.TensorFile, "readinto", lambda file, buffer: whole(file, buffer[:77_777])
    )
    assert ends(cutting.cut(ArrayTensor.of_bytes(DATA))) == expected


def test_the_cuts_are_those_of_earlier_versions():
    """Other cuts would store every file anew."""
    assert ends(cutting.cut(ArrayTensor.of_bytes(DATA)))[:3] == [1209596, 1664941, 2098231]


@pytest.mark.parametrize("size", [0, 5, 2 << 20, (2 << 20) + 1, 5 << 20])
@pytest.mark.parametrize("data", [DATA, bytes(5 << 20)], ids=["random", "zeros"])
def test_the_outputs_in_order_are_the_file(data, size, tmp_path):
    """That is how a release that did not cut files exports them."""
    (tmp_path / "in").write_bytes(data[:size])
    net = PLAIN_FILE.decode(Source.at(tmp_path / "in"))
    assert b"".join(value.const.tobytes() for value in net.graph.outputs) == data[:size]
    assert max(value.const.size for value in net.graph.outputs) <= 2 << 20
    write_net(net, tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data[:size]


def test_an_insertion_adds_little_and_the_content_is_one_weight(tmp_path):
    (zoo := tmp_path / "zoo").mkdir()
    store, rebuilt = tmp_path / "store", DATA[:999] + b"a few more" + DATA[999:]
    sizes = []
    for data in (DATA, rebuilt):
        (zoo / "net.engine").write_bytes(data)
        zooport.convert(zoo, store, files=["*.engine"], workers=1)
        sizes.append(sum(path.stat().st_size for path in store.rglob("*") if path.is_file()))
    assert sizes[0] > len(DATA) and sizes[1] - sizes[0] < 3_000_000

    zooport.export(store, tmp_path / "out", workers=1)
    assert (tmp_path / "out" / "net.engine").read_bytes() == rebuilt
    weights = zooport.open_store(store).load("net.engine").weights
    assert list(weights) == ["content"]
    assert np.asarray(weights["content"]).tobytes() == rebuilt
