import json
import pickle

import numpy as np
import pytest

from tests.support.shared import ZOO, needs_zoo
from tests.support.tinyengine_models import sample, write_sample
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, write_net
from zooport_codecs.formats.tinyengine import FORMAT


def decode(path):
    source = Source.at(path)
    return FORMAT.decode(source), source


def test_graphs_share_a_folder_and_its_scales(tmp_path):
    paths = {size: sample(size).write(tmp_path, f"net{size}") for size in (4, 6)}
    for size, path in paths.items():
        _, source = decode(path)
        assert list(source.files) == [path.name, f"net{size}-params.pkl", "scale.json"]
        assert source.warnings == []


def test_params_with_another_stem_are_found_by_their_tensors(tmp_path):
    sample(4).write(tmp_path, "other", params="a.pkl")
    (tmp_path / "b.pkl").write_bytes(pickle.dumps(["history"]))
    _, source = decode(sample(6).write(tmp_path, params="full-params.pkl"))
    assert sorted(source.files) == ["full-params.pkl", "scale.json", "tiny-graph.json"]
    assert source.warnings == []


def test_another_net_does_not_stand_in_for_missing_params(tmp_path):
    sample(4).write(tmp_path, "other")
    path = write_sample(tmp_path)
    (tmp_path / "tiny-params.pkl").unlink()
    with pytest.raises(ModelError, match=r"such as tiny-params\.pkl; other-params\.pkl has other"):
        decode(path)


def test_borrowing_the_params_of_a_like_graph_is_warned_of(tmp_path):
    sample().write(tmp_path, "other")
    _, source = decode(sample().write(tmp_path, params="other-params.pkl"))
    assert "another graph's: other-params.pkl" in source.warnings[0]


def test_two_different_params_that_fit_are_not_guessed_between(tmp_path):
    b = sample()
    b.write(tmp_path, params="a.pkl")
    path = b.write(tmp_path, params="b.pkl")
    assert decode(path)[0].extras["params"]["file"] == "a.pkl"
    b.params["v0_bias"] += 1
    b.write(tmp_path, params="b.pkl")
    with pytest.raises(ModelError, match=r"a\.pkl and b\.pkl both fit"):
        decode(path)


def test_params_that_disagree_are_kept_and_warned_of(tmp_path):
    b = sample()
    b.params["v0_zero_y"] = np.array(0.5, "float32")
    b.params["spare-constant"] = np.arange(3)
    b.params["0_scale"] = b.params.pop("v0_scale")
    del b.params["v0_bias"]
    net, source = decode(b.write(tmp_path / "in"))
    assert source.warnings == [
        "'v0_zero_y' is int8[1] in the graph, but float32[] in tiny-params.pkl; both are kept",
        "tiny-params.pkl lacks 'v0_bias', now among the graph's inputs",
    ]
    assert net.graph.nodes[0].inputs[5].const.shape == (40,)
    for path in write_net(net, tmp_path / "out" / "tiny-graph.json"):
        assert path.read_bytes() == (tmp_path / "in" / path.name).read_bytes()


@needs_zoo
@pytest.mark.parametrize(
    ("folder", "subjects"),
    [
        ("mcunet-49kb", []),
        ("dscnn-full_bp", ["'v0_weight'"]),
        ("mcunet-scaled-49kb", ["'v15_weight'", "'v15_zero_y'", "scale.json"]),
    ],
)
def test_real_inconsistencies_are_warned_of(folder, subjects):
    _, source = decode(next((ZOO / "tinyengine" / folder).glob("*-graph.json")))
    assert [warning.split()[0] for warning in source.warnings] == subjects


def test_scales_are_optional_and_found_by_their_keys(tmp_path):
    path = write_sample(tmp_path)
    (tmp_path / "scale.json").rename(tmp_path / "my_scales.json")
    (tmp_path / "scale.json").write_text(json.dumps({"zoom": 2.0}))
    (tmp_path / "autoscale.json").write_text("{")
    net, source = decode(path)
    assert net.extras["scales"]["values"] == {"v0_x_scale": 0.25, "v0_y_scale": 0.5}
    assert sorted(source.files) == ["my_scales.json", "tiny-graph.json", "tiny-params.pkl"]
    assert source.warnings == ["scale.json holds no scales of this graph, and is left out"]

    (tmp_path / "old_scales.json").write_text(json.dumps({"v0_x_scale": 1, "v0_y_scale": 1}))
    with pytest.raises(ModelError, match="both fit"):
        decode(path)
    for file in tmp_path.glob("*scale*"):
        file.unlink()
    assert "scales" not in decode(path)[0].extras


def test_damaged_scales_are_not_silently_dropped(tmp_path):
    path = write_sample(tmp_path)
    (tmp_path / "scale.json").write_text('{"v0_x_scale": 0.')
    with pytest.raises(ModelError, match=r"scale\.json is not valid JSON"):
        decode(path)
