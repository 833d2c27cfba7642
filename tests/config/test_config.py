import json
from pathlib import Path

import jsonschema
import pytest
import yaml

import zooport
from tests.support.shared import ROOT
from tests.support.zoos import cli, cli_json
from zooport.config import Settings
from zooport.config.schema import schema
from zooport.options import InputSpec, SourceSpec
from zooport_codecs.errors import UsageError

CLEAN = """\
passes: none
verify: "off"
force: false
target: {tosa: ["0.30"], onnx: ["21"]}
weights_budget: 0.0001
include: ["no", "größe/*"]
"""
EXAMPLES = sorted((ROOT / "configs").glob("*.yaml"))


@pytest.fixture
def load(tmp_path):
    def load(content, **flags):
        path = tmp_path / "zooport.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Settings.load(path, flags)

    return load


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n# a comment\n{CLEAN}\nexclude:\n...\n",
        CLEAN.replace('"', "").replace("false", "no").replace("0.0001", "1e-4"),
        CLEAN.replace('["0.30"]', "0.30").replace('["21"]', "21").replace("_", "-"),
    ],
)
def test_files_as_people_save_them(variant, load):
    assert load(variant).options == load(CLEAN).options
    assert load(variant).options.target == {"tosa": ("0.30",), "onnx": ("21",)}


def test_variables_and_paths(load, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "0012345")
    options = load("""
        workers: ${UNSET_WORKERS:-3}
        prefix: $${literal}
        verify_data: inputs/x.npz
        metrics: ~/zooport.prom
        store_options:
          secret: ${SECRET}
          anon: false
          config_kwargs: {read_timeout: 30, region: "123"}
    """).options
    assert (options.workers, options.prefix) == (3, "${literal}")
    assert options.verify_data == str(tmp_path / "inputs" / "x.npz")
    assert options.metrics == str(Path.home() / "zooport.prom")
    kwargs = {"read_timeout": 30, "region": "123"}
    assert options.store_options == {"secret": "0012345", "anon": False, "config_kwargs": kwargs}
    assert "0012345" not in repr(options)


def test_flags_beat_overrides_which_beat_the_rest(load):
    settings = load(
        """
        dim: {batch: 1, seq: 8}
        skip_rule: a
        overrides:
          "text/*": &text
            passes: none
            verify: require
            dim: {seq: 16}
            verify_inputs: {ids: {range: [0, 100]}}
          bert.onnx: {<<: *text, passes: kernels, skip_rule: [b]}
        """,
        verify="off",
        dim={"batch": 2},
    )
    plain, text, bert = map(settings.for_model, ["a.onnx", "text/t5.onnx", "text/bert.onnx"])
    assert [options.passes for options in (plain, text, bert)] == ["default", "none", "kernels"]
    assert (plain.dim, text.dim) == ({"batch": 2, "seq": 8}, {"batch": 2, "seq": 16})
    assert (bert.verify, bert.skip_rule) == ("off", ("a", "b"))
    assert text.verify_inputs == {"ids": InputSpec(range=(0, 100))}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\npases: none", "line 2: pases: unknown key; did you mean 'passes'?"),
        (
            "overrides:\n  a:\n    verfy: off",
            "line 3: overrides.a.verfy: unknown key; did you mean 'verify'",
        ),
        (
            "overrides:\n  a:\n    workers: 2",
            "line 3: overrides.a.workers: applies to the whole run",
        ),
        ("force: true\npasses: all", "line 2: passes: should be 'none', 'default' or 'kernels'"),
        ("dim:\n  batch: 1.5", "line 2: dim.batch: should be a valid integer"),
        ("dim: {batch: -1}", "cannot be negative"),
        ("workers: 0", "greater than or equal to 1"),
        ("memory: 16", "such as 16GB"),
        ("prefix: ../other", "plain relative path"),
        ("target: {tflite: 3}", "has no versions"),
        ("force: true\nforce: false", "line 2: 'force' is given twice"),
        ("include: [*.onnx]", "in quotes"),
        ("dim:\n\tbatch: 1", "line 2: .*not tabs"),
        ("scheduler: ${NO_SUCH_VARIABLE}", "line 1: the environment variable NO_SUCH_VARIABLE"),
        ("passes:\u00a0none", r"line 1: .* no-break space \(U\+00A0\)"),
        ("force: true\npasses\u00a0: none", "line 2: .* no-break space"),
        ("dim:\n\u00a0\u00a0batch: 1", "line 2: .* no-break space"),
        ("exclude: scratch\u200b", "line 1: .* zero width space"),
        ("```yaml\npasses: none\n```", "line 1: .* code fence"),
        ("timeout: 5m", "timeout: should be a valid number$"),
        ("- passes", "must hold lines like"),
        ("prefix: größe".encode("latin-1"), "line 1: not UTF-8"),
        ("a: &a [*a]", "more than 32 levels"),
        ("[" * 5000, "nested more than"),
    ],
)
def test_mistakes_are_named_with_their_line(text, message, load):
    with pytest.raises(UsageError, match=message):
        load(text)


def test_a_variants_override_adds_to_the_top_levels_of_the_same_glob(load):
    (settings,) = load("""
        overrides: {"vision/*": {verify: require, passes: none}}
        variants:
          server:
            overrides: {"vision/*": {passes: kernels}}
    """).for_source(SourceSpec(url="zoo"))
    options = settings.for_model("server/vision/a.onnx")
    assert (options.verify, options.passes) == ("require", "kernels")


def test_a_glob_may_leave_out_the_start_of_a_name(load):
    (settings,) = load("{prefix: team, variants: {int8: {}}}").for_source(
        SourceSpec(url="zoo", prefix="hub")
    )
    for glob in ("a.onnx", "hub/a.onnx", "int8/hub/*", "team/int8/*"):
        assert settings.matches([glob], "team/int8/hub/a.onnx")
    assert not settings.matches(["*int8*"], "team/int8/hub/a.onnx")


def test_a_part_of_a_job_need_not_have_all_of_its_dimensions(zoo, store, tmp_path, in_process):
    (job := tmp_path / "job.yaml").write_text("dim: {batch: 1, seq: 16}\nverify: off")
    convert = ["convert", zoo, store, "--config", job]
    assert "named seq" in cli(*convert, status=2).stderr
    assert "named sq" in cli(*convert, "--include", "a.onnx", "--dim", "sq=1", status=2).stderr
    assert "1 converted" in cli(*convert, "--include", "a.onnx").stdout


def test_odd_spaces_may_stand_in_names_quotes_and_comments(load):
    options = load('include: [a\u00a0b, "\u00a0c"]  #\u00a0a comment').options
    assert options.include == ("a\u00a0b", "\u00a0c")


def test_a_storage_option_cannot_be_both_a_value_and_a_mapping(zoo, store):
    flags = ["--store-option", "a=1", "--store-option", "a.b=2"]
    assert "cannot hold a.b" in cli("convert", zoo, store, *flags, status=2).stderr


@pytest.mark.parametrize("name", ["samples", "error_budget", "weights_budget"])
def test_an_option_without_its_stage_gets_a_warning(name, zoo, store, in_process):
    flag = f"--{name.replace('_', '-')}"
    (warning,) = cli_json("convert", zoo, store, flag, "0.1", "--dry-run")["warnings"]
    assert warning.startswith(f"{flag} has no effect without")


def test_a_budget_that_one_model_uses_gets_no_warning(zoo, store, in_process):
    options = {"weights_budget": 0.1, "overrides": {"a.onnx": {"weights": "fp16"}}}
    assert zooport.convert(zoo, store, dry_run=True, **options).warnings == []


def test_all_mistakes_come_together_and_quote_no_secret(load):
    with pytest.raises(UsageError) as caught:
        load("pases: none\nworkers: many\nstore_options: hunter2hunter2")
    assert len(str(caught.value).splitlines()) == 3
    assert "hunter2" not in str(caught.value)


def test_python_options_are_checked_too(zoo, store):
    with pytest.raises(UsageError, match="option verfy: unknown key; did you mean 'verify'"):
        zooport.convert(zoo, store, verfy="off")
    assert "cannot read the config" in cli("convert", zoo, store, "--config=no", status=2).stderr


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "configs" / "schema.json").read_text())
    assert published == schema(), "run `make schema`"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"overrides": {"a": {"pases": "none"}}}, published)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_work(path, zoo, store, in_process):
    jsonschema.validate(yaml.safe_load(path.read_text()), schema())
    result = cli_json("convert", zoo, store, "--config", path)
    assert {model["status"] for model in result["models"]} == {"converted"}


@pytest.mark.parametrize("value", [True, False, 0, 1, 3, -1, "2", "off", "none", "kernels", "x"])
def test_flags_mean_the_same_with_and_without_a_config_file(value, tmp_path):
    """Without a file, the commonest flags skip the validator."""
    (tmp_path / "empty.yaml").write_text("{}")

    def outcome(config, name):
        try:
            return repr(Settings.load(config, {name: value}).options)
        except UsageError as error:
            return str(error)

    for name in (*schema()["properties"], "unknown"):
        assert outcome(None, name) == outcome(tmp_path / "empty.yaml", name)
