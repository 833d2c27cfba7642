"""Small TOSA files of any layout, written field by field rather than through the encoder."""

from pathlib import Path

import numpy as np

from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.tosa import wire
from zooport_codecs.formats.tosa.changes import QUANT_INFO_OF
from zooport_codecs.formats.tosa.layout import NONE, layout
from zooport_codecs.formats.tosa.versions import since

TYPES = {"float32": "FP32", "float16": "FP16"}
UNIT_CONV = {"pad": [0, 0, 0, 0], "stride": [1, 1], "dilation": [1, 1]}


def random(shape, dtype="int8", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.uniform(-1, 1, shape).astype(dtype)
    return rng.integers(0 if np.dtype(dtype).kind == "u" else -128, 128, shape).astype(dtype)


class Block:
    """Methods return the name of the tensor that they add."""

    def __init__(self, version, name="main"):
        self.version = version
        self.files = {}
        self.record = {"name": name, "operators": [], "tensors": [], "inputs": [], "outputs": []}

    def tensor(self, type, shape, name=None, **fields):
        name = name or f"t{len(self.record['tensors'])}"
        self.record["tensors"].append({"name": name, "shape": [*shape], "type": type, **fields})
        return name

    def input(self, type, shape, name=None):
        self.record["inputs"].append(name := self.tensor(type, shape, name))
        if self.version == "0.21":
            self.operator("PLACEHOLDER", [], [name])
        return name

    def const(self, array, type=None, data=None):
        """`data` is the bytes in the file, where they are not simply the array's."""
        array = np.asarray(array)
        type = type or TYPES.get(array.dtype.name, array.dtype.name.upper())
        if since(self.version, "0.22-inline"):
            name = self.tensor(type, array.shape, data=[array.tobytes() if data is None else data])
        else:
            path = f"{self.record['name']}_{len(self.files)}.npy"
            self.files[path] = array.astype(np.int32) if array.dtype.kind == "i" else array
            name = self.tensor(type, array.shape, npy_filename=path)
        is_shape = type == "SHAPE" and since(self.version, "0.90")
        self.operator("CONST_SHAPE" if is_shape else "CONST", [], [name])
        return name

    def shape(self, *sizes):
        return self.const(np.array(sizes, np.int64), "SHAPE")

    def op(self, op, inputs, type, shape, /, **attrs):
        self.operator(op, inputs, [name := self.tensor(type, shape)], **attrs)
        return name

    def operator(self, op, inputs, outputs, /, quant=None, tag=None, **attrs):
        record = {"op": op, "inputs": [*inputs], "outputs": [*outputs]}
        if (table := tag or layout(self.version).attribute_of(op)) != NONE:
            record |= {"attribute_type": table, "attribute": attrs}
        if quant is not None:
            record |= {"quant_info_type": QUANT_INFO_OF[op], "quant_info": quant}
        self.record["operators"].append(record)

    def returns(self, *names):
        self.record["outputs"] = [*names]
        return self

    def write(self, folder, *others, name="model.tosa", stored=None, identifier=True):
        """As the official writers did, this stores the version only from 0.70, unless told to."""
        blocks = [block.record for block in (self, *others)]
        root = {"version": {}}
        if stored or (stored is None and since(self.version, "0.70")):
            major, minor, patch, *_ = map(int, f"{self.version.partition('-')[0]}.0".split("."))
            numbers = {"major": major, "minor": minor, "patch": patch, "draft": minor == major == 1}
            root["version"] = stored if isinstance(stored, dict) else numbers
        if since(self.version, "1.0"):
            root["regions"] = [{"name": block["name"], "blocks": [block]} for block in blocks]
        elif since(self.version, "0.60"):
            root["regions"] = [{"name": "main", "blocks": blocks}]
        else:
            root["blocks"] = blocks
        path = Path(folder) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, wire.write(root, layout(self.version), b"TOSA" if identifier else None))
        for block in (self, *others):
            for file, array in block.files.items():
                np.save(path.parent / file, array)
        return path


def pad(block, x, type, shape, padding, zero_point=0, fill=0):
    """An int8 PAD with `zero_point + fill`, as the block's version spells it."""
    if not since(block.version, "0.23"):
        amounts = block.const(np.reshape(padding, (-1, 2)).astype(np.int32))
        return block.op("PAD", [x, amounts], type, shape, quant={"input_zp": zero_point + fill})
    if not since(block.version, "0.30"):
        quant = {"input_zp": zero_point}
        return block.op("PAD", [x], type, shape, padding=padding, pad_const_int=fill, quant=quant)
    attrs = {"pad_const_int": zero_point + fill}
    attrs |= {"pad_const_fp": [bytes(4)]} if since(block.version, "0.60") else {}
    if not since(block.version, "0.90"):
        return block.op("PAD", [x], type, shape, padding=padding, **attrs)
    if not since(block.version, "1.0"):
        return block.op("PAD", [x, block.shape(*padding)], type, shape, **attrs)
    operands = [x, block.shape(*padding), block.const(np.int8([zero_point + fill]))]
    return block.op("PAD", operands, type, shape)


def conv(block, x, weight, bias, shape, zero_points=(0, 0), op="CONV2D", **attrs):
    """An int8 convolution, as the block's version spells it."""
    operands = [x, block.const(weight), block.const(bias)]
    quant = dict(zip(("input_zp", "weight_zp"), zero_points, strict=True))
    attrs = attrs if op in ("TRANSPOSE_CONV2D", "FULLY_CONNECTED") else UNIT_CONV | attrs
    if since(block.version, "1.0"):
        operands += [block.const(np.int8([number])) for number in zero_points]
        attrs["acc_type"] = "INT32"
    else:
        attrs |= quant if since(block.version, "0.30") else {"quant": quant}
        attrs |= {"accum_dtype": "INT32"} if block.version == "0.50" else {}
    return block.op(op, operands, "INT32", shape, **attrs)


SAMPLE_WEIGHT, SAMPLE_BIAS = random([16, 3, 3, 8], seed=1), random([16], "int32", seed=2)


def padded_conv(version, fill=0, padding=(0, 0, 1, 1, 1, 1, 0, 0)):
    """PAD and CONV2D on int8[1, 6, 6, 8], with zero points of -5 and 3."""
    block = Block(version)
    shape = [size + sum(padding[2 * axis : 2 * axis + 2]) for axis, size in enumerate([1, 6, 6, 8])]
    x = pad(block, block.input("INT8", [1, 6, 6, 8], "x"), "INT8", shape, [*padding], -5, fill)
    result = [shape[0], shape[1] - 2, shape[2] - 2, 16]
    return block.returns(conv(block, x, SAMPLE_WEIGHT, SAMPLE_BIAS, result, (-5, 3)))


def stateful(version):
    """Adds its input to a variable that starts at 3, and returns the sum."""
    block = Block(version)
    state = block.tensor("FP32", [1], "state", variable=True, data=[np.float32(3).tobytes()])
    old = block.op("IDENTITY", [state], "FP32", [1])
    total = block.op("ADD", [block.input("FP32", [1]), old], "FP32", [1])
    block.operator("IDENTITY", [total], [state])
    return block.returns(total)


def write_sample(folder):
    """A model of 0.25, with a weight above 1 KiB, on which `fold_pad` fires."""
    return padded_conv("0.25").write(folder, name="padded_conv.tosa")
