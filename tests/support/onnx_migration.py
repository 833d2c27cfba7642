"""Migrating models in memory, and judging the results with ONNX's own libraries."""

import numpy as np
import onnx

from tests.support.onnx_models import assert_same_outputs, run, to_model
from zooport.migrations.onnx import MIGRATOR
from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport_codecs.formats.onnx.decode import from_proto


def migrate(net, target):
    journal = Journal()
    MIGRATOR.migrate(net, str(target), ModelOptions(), journal)
    return journal


def migrated(model, target):
    net = from_proto(model)
    migrate(net, target)
    return to_model(net)


def opset_of(proto):
    return next(entry.version for entry in proto.opset_import if not entry.domain)


def feeds_for(model, seed=0, sizes=()):
    """Random inputs; a free size is as in `sizes`, or else is 3 or more and unlike the others."""
    rng, given = np.random.default_rng(seed), {t.name for t in model.graph.initializer}
    sizes, feeds = dict(sizes), {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [
            sizes.setdefault(d.dim_param, 3 + len(sizes)) if d.dim_param else d.dim_value
            for d in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(-2, 2, shape)
        if info.name not in given:
            feeds[info.name] = np.asarray(data).astype(dtype)
    return feeds


def assert_migrates(model, target, feeds=None):
    """The result is valid at `target`, and ONNX Runtime gives the source's outputs for it."""
    feeds = feeds_for(model) if feeds is None else feeds
    result = migrated(model, target)
    assert opset_of(result) == target
    onnx.checker.check_model(result, full_check=True)
    assert_same_outputs(run(result, feeds), run(model, feeds))
    return result


def edge_sizes(model):
    """Yield no sizes, and then sizes of 0 and 1 for each free axis and for all of them."""
    dims = [dim for info in model.graph.input for dim in info.type.tensor_type.shape.dim]
    names = sorted({dim.dim_param for dim in dims} - {""})
    yield {}
    for size in (0, 1):
        yield from ({name: size} for name in names)
        yield dict.fromkeys(names, size)


def assert_migrates_at_every_size(model, target, variations=(dict,), run_source=run):
    """Wherever the source runs, the result runs and agrees. Each variation maps feeds to feeds."""
    result, compared = migrated(model, target), 0
    assert opset_of(result) == target
    for sizes in edge_sizes(model):
        for vary in variations:
            feeds = vary(feeds_for(model, sizes=sizes))
            try:
                expected = run_source(model, feeds)
            except Exception:  # the runtime's errors have no narrower base
                continue
            try:
                assert_same_outputs(run(result, feeds), expected)
            except Exception as error:
                error.add_note(f"with the sizes {sizes} and {vary.__name__}")
                raise
            compared += 1
    assert compared
    return result
