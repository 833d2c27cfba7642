"""What `tag` warns of, and `--gate` refuses."""

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import zooport
from tests.support import openvino_models, tflite_models
from tests.support.onnx_models import parse
from tests.support.zoos import cli, cli_json, opened, save_convnet
from zooport.catalog.interfaces import breaking_changes
from zooport_codecs.formats import read_net
from zooport_codecs.store.arrays import StoredTensor

pytestmark = pytest.mark.usefixtures("in_process")

BEFORE = "(float[n, 4] x, float[2] k) => (float[n, 4] y, float[2] z)"


@pytest.mark.parametrize(
    ("after", "change"),
    [
        ("(float[m, 4] x, float[2] k) => (float[m, 4] y, float[2] z)", None),
        ("(float[2] k, float[n, c] x) => (float[n, c] y, float[2] z)", None),
        ("(float[n, 4] x, float[2] k) => (float[n, 4] y, float[2] z, float[2] extra)", None),
        ("(float[n, 4] x, float[2] k, float[2] w) => (float[n, 4] y, float[2] z)", None),
        (
            "(float[1, 4] x, float[2] k) => (float[1, 4] y, float[2] z)",
            "input 'x' was float32[n, 4]",
        ),
        ("(float[n, 4, 1] x, float[2] k) => (float[n, 4] y, float[2] z)", "input 'x' was"),
        ("(double[n, 4] x, float[2] k) => (float[n, 4] y, float[2] z)", "and is float64[n, 4]"),
        ("(float[n, 4] x, float[2] k) => (float[n, 5] y, float[2] z)", "output 'y' was"),
        ("(float[n, 4] x, float[2] k) => (float[n, 4] y)", "output 'z' is gone"),
        ("(float[n, 4] x) => (float[n, 4] y, float[2] z)", "input 'k' is gone"),
        ("(float[n, 4] x, float[2] k, bool m) => (float[n, 4] y, float[2] z)", "'m' is new"),
        ("(float[n, 4] x, float[2] k) => (float[2] z, float[n, 4] y)", "in another order"),
    ],
)
def test_only_changes_that_break_clients_count(after, change, tmp_path):
    def net(signature):
        text = f"net {signature} {{ y = Relu(x) z = Relu(w) extra = Neg(w) }}"
        onnx.save(parse(text, w=np.ones(2, np.float32)), tmp_path / "net.onnx")
        return read_net(tmp_path / "net.onnx")

    found = list(breaking_changes(net(BEFORE), net(after)))
    assert len(found) == (change is not None)
    assert all(change in text for text in found)


@pytest.mark.parametrize("models", [tflite_models, openvino_models])
def test_other_formats_are_judged_by_their_own_ports(models, tmp_path):
    path = models.write_sample(tmp_path)
    old, new = read_net(path), read_net(path)
    assert list(breaking_changes(old, new)) == []
    new.graph.inputs[0].shape = (7, 7, 7, 7, 7)
    assert "[7, 7, 7, 7, 7]" in next(breaking_changes(old, new))


def weights(seed, nans=0, size=600):
    values = np.random.default_rng(seed).normal(size=size).astype(np.float32)
    values[:nans] = np.nan
    return values


@pytest.fixture
def repo(tmp_path, store):
    """A bundle that is in production. One of its tensors has had a NaN all along."""
    folder = tmp_path / "source" / "repo"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    save_convnet(folder / "net.onnx")
    save_file({"body": weights(0, nans=1), "head": weights(1)}, folder / "model.safetensors")
    publish(folder, store)
    cli("tag", store, "prod")
    return folder


def publish(folder, store, **options):
    assert zooport.convert(folder.parent, store, bundle="repo", **{"passes": "none", **options}).ok


def concerns(store):
    result = zooport.tag(store, "prod", gate=True)
    assert result.ok == (not result.concerns)
    assert opened(store).tags.read("prod")["repo"].number == (2 if result.ok else 1)
    return [(concern.member, concern.kind) for concern in result.concerns]


def test_retraining_passes_and_only_the_new_array_is_read(repo, store, monkeypatch):
    save_file({"body": weights(0, nans=1), "head": weights(2)}, repo / "model.safetensors")
    (repo / "README.md").write_text("new")
    publish(repo, store)
    read, real = [], StoredTensor.fetch
    monkeypatch.setattr(StoredTensor, "fetch", lambda *args: read.append(args) or real(*args))
    assert concerns(store) == []
    assert len(read) == 1
    cli("tag", store, "monday")
    assert len(read) == 1
    assert cli_json("tag", store, "first", "--gate", status=1)["concerns"][0]["kind"] == "nan"


@pytest.mark.parametrize(
    ("tensors", "kind"),
    [
        ({"body": weights(3, nans=1), "head": weights(1)}, None),
        ({"body": weights(3, nans=2), "head": weights(1)}, "nan"),
        ({"body": weights(0), "head": weights(1, nans=1).astype(np.float16)}, "nan"),
        ({"body": weights(0), "head": weights(1), "small": weights(2, nans=1, size=3)}, "nan"),
        ({"body": weights(0), "head": weights(1, size=700)}, "interface"),
        ({"body": weights(0)}, "interface"),
    ],
)
def test_weights_are_judged_by_their_member(tensors, kind, repo, store):
    save_file(tensors, repo / "model.safetensors")
    publish(repo, store)
    assert concerns(store) == ([("model.safetensors", kind)] if kind else [])


def test_a_lost_member_and_an_unverified_one_warn_and_with_the_gate_refuse(repo, store, tmp_path):
    (repo / "config.json").unlink()
    publish(repo, store, passes="default", verify="off")
    assert concerns(store) == [("config.json", "gone"), ("net.onnx", "unverified")]
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    (tmp_path / "job.yaml").write_text("gate: true")
    for flags in (["--gate"], ["--gate", "--dry-run"], ["--config", tmp_path / "job.yaml"]):
        assert "prod has not moved" in cli("tag", store, "prod", *flags, status=1).stderr
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before
    assert "warning: repo: config.json: it has left the bundle" in cli("tag", store, "prod").stderr
    assert opened(store).tags.read("prod")["repo"].number == 2


@pytest.mark.parametrize(("damaged", "found"), [(1, []), (2, [("", "damaged")])])
def test_damage_keeps_a_tag_from_arriving_but_not_from_leaving(damaged, found, repo, store):
    save_file({"body": weights(0), "head": weights(2)}, repo / "model.safetensors")
    publish(repo, store)
    (store / opened(store).resolve(f"repo@{damaged}").key).write_text("junk")
    assert concerns(store) == found
