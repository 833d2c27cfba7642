"""The formats of weights, from a source through a store and out again."""

import numpy as np

import zooport
from tests.support import safetensors_models
from tests.support.weight_files import write_checkpoint, write_gguf
from zooport_codecs.store.layout import WEIGHTS


def test_twins_share_their_arrays_and_are_exported_byte_for_byte(tmp_path):
    (zoo := tmp_path / "zoo").mkdir()
    store, out = tmp_path / "store", tmp_path / "out"
    safetensors_models.write_sample(zoo)
    assert zooport.convert(zoo, store, workers=1).ok
    arrays = set((store / WEIGHTS).iterdir())

    paths = [write_checkpoint(zoo), write_gguf(zoo)]
    assert zooport.convert(zoo, store, workers=1).ok
    assert len(set((store / WEIGHTS).iterdir()) - arrays) <= 1  # at most the checkpoint's frame

    assert zooport.export(store, out, workers=1).ok
    for path in paths:
        assert (out / path.name).read_bytes() == path.read_bytes()
        weights = zooport.open_store(store).load(path.name).weights
        for name, array in safetensors_models.sample_tensors().items():
            np.testing.assert_array_equal(weights[name].numpy(), array, strict=True)
