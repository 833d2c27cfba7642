import contextlib
import subprocess
import sys
import zipfile

import numpy as np
import pytest

from tests.support.nets import mutations, through_document
from tests.support.shared import zoo_files
from tests.support.tflite_models import Builder, tfl, write_sample
from zooport.passes.tflite import PASSES
from zooport.verify.tflite import entries
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import read_net, write_net


class Newer:
    """A table with a field in slot 40."""

    def Pack(self, builder):
        builder.StartObject(41)
        builder.PrependInt32Slot(40, 1, 0)
        return builder.EndObject()


class Shared:
    """A table that is written once, however often it is listed."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


def explode(b):
    b.model.subgraphs = [Shared(tfl.SubGraphT([Shared(tfl.TensorT())] * 3000))] * 3000


FAULTS = {
    "field 40 of Tensor is unknown": lambda b: b.graph.tensors.append(Newer()),
    "kind 250 of Operator.builtin_options is unknown": lambda b: b.operator(
        "ADD", [], [], builtinOptionsType=250, builtinOptions=Newer()
    ),
    "tensor type 99 is unknown": lambda b: b.graph.tensors.append(tfl.TensorT(type=99)),
    "names tensor 5, but has 0": lambda b: b.operator("ADD", [5], []),
    "names tensor -2": lambda b: b.operator("ADD", [], [-2]),
    "names tensor 3": lambda b: b.signature("s", {"x": 3}, {}),
    "names buffer 9": lambda b: b.tensor([1], buffer=9),
    "names operator code 4": lambda b: b.graph.operators.append(tfl.OperatorT(4)),
    "needed at offset 1,000,000": lambda b: b.model.buffers.append(tfl.BufferT(None, 10**6, 4)),
    "65 axes; the limit is 64": lambda b: b.tensor([1] * 65),
    "no subgraph": lambda b: b.model.subgraphs.clear(),
    "lists an input twice": lambda b: b.graph.inputs.append(b.input([1])),
    "compiled for an accelerator": lambda b: b.operator("CUSTOM", [], [], custom="DISPATCH_OP"),
    "not inside the model's folder": lambda b: setattr(
        b.model, "externalBufferGroups", [tfl.ExternalBufferGroupT("../weights.bin")]
    ),
    "tables expand to more than": explode,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(message, tmp_path):
    FAULTS[message](b := Builder())
    with pytest.raises(ModelError, match=message):
        read_net(b.save(tmp_path / "m.tflite"))


def test_truncation_is_refused(tmp_path):
    data = (path := write_sample(tmp_path)).read_bytes()
    for size in range(1, len(data) - 4, 41):
        path.write_bytes(data[:size])
        with pytest.raises(ModelError, match=r"truncated|identifier"):
            read_net(path)


def test_a_truncated_zip_is_refused(tmp_path):
    with zipfile.ZipFile(path := write_sample(tmp_path), "a") as archive:
        archive.writestr("labels.txt", "cat")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelError, match="zip that follows the model is truncated"):
        read_net(path)


def test_without_the_extra_a_file_is_recognised_and_read(tmp_path):
    path = write_sample(tmp_path).rename(tmp_path / "model.bin")
    script = (
        "import sys; sys.modules['ai_edge_litert'] = None\n"
        "from zooport_codecs.formats import read_net; print(read_net(sys.argv[1]).format)"
    )
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert done.stdout == "tflite\n", done.stderr


def survives(data, count, folder, seed=0):
    """How many damaged copies decode. Each that does must get through every later stage."""
    decoded = 0
    for damaged in mutations(data, count, seed):
        (path := folder / "damaged.tflite").write_bytes(damaged)
        with contextlib.suppress(ModelError):
            net = read_net(path)
            decoded += 1
            entries(net)
            PASSES.apply(net)
            write_net(through_document(net), folder / "out.tflite")
    return decoded


def test_mutations_give_a_net_or_our_error(tmp_path):
    b = Builder()
    x = b.input([-1, 2])
    y = b.op("MUL", [b.dense(x, [-1, 2]), b.const(np.float32(2))], [-1, 2])
    b.signature("s", {"x": x}, {"y": b.op("RELU", [y], [-1, 2])})
    with zipfile.ZipFile(path := b.save(tmp_path / "m.tflite"), "a") as archive:
        archive.writestr("labels.txt", "cat")
    assert 50 < survives(path.read_bytes(), 800, tmp_path) < 700


@pytest.mark.slow
@pytest.mark.parametrize("path", zoo_files("tflite/*.tflite"))
def test_mutations_of_real_files(path, tmp_path):
    count = 100 if path.stat().st_size < 20_000 else 6
    assert survives(path.read_bytes(), count, tmp_path) < count
