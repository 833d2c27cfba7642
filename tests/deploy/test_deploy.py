"""All that can be checked of deploy/ without a container engine, Kubernetes or Slurm."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import dask
import jsonschema
import pytest
import yaml

from tests.support import servers
from tests.support.shared import ROOT
from tests.support.zoos import numbers
from zooport.cli import cli
from zooport.results import ModelResult, RunResult
from zooport.run import metrics

DEPLOY = ROOT / "deploy"


def load(name):
    return list(yaml.load_all((DEPLOY / name).read_text(), yaml.CSafeLoader))


def run(program, *args, env=None):
    with servers.skipping_if_not_installed():
        command = [servers.program(program), *map(str, args)]
    done = subprocess.run(
        command, env=os.environ | (env or {}), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def assert_parses(command):
    from distributed.cli import dask_scheduler, dask_worker

    program, name, *args = command
    dask = {"scheduler": dask_scheduler.main, "worker": dask_worker.main}
    commands = {"zooport": cli.commands, "dask": dask}[Path(program).name]
    context = commands[name].make_context(name, args)
    assert not context.params.get("preload_argv")  # where Dask puts the flags it does not know


def containers():
    spec = load("kubernetes/daskjob.yaml")[0]["spec"]
    pods = [spec["job"], spec["cluster"]["spec"]["worker"], spec["cluster"]["spec"]["scheduler"]]
    return [container for pod in pods for container in pod["spec"]["containers"]]


def test_every_command_line_parses():
    unit = (DEPLOY / "systemd/zooport.service").read_text().replace("\\\n", "")
    services = load("compose.yaml")[0]["services"]
    start = re.search(r"ExecStart=(.*)", unit)[1]
    # Parsing reads the config, which the manual installs from `configs/`.
    configs = str(ROOT / "configs")
    assert_parses([word.replace("/etc/zooport", configs) for word in shlex.split(start)])
    for name in ("scheduler", "worker", "convert"):
        assert_parses(services[name]["command"])
    for container in containers():
        assert_parses(container["command"] + container.get("args", []))


def test_the_image_is_built_from_pinned_versions_and_is_not_root():
    text = (DEPLOY / "Dockerfile").read_text()
    copied = {
        name for line in re.findall(r"^COPY (\w.*) \S+$", text, re.M) for name in line.split()
    }
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in copied)
    assert "-c constraints.txt" in text
    assert int(re.findall(r"^USER (\d+)$", text, re.M)[-1]) > 0
    for extra in re.search(r"EXTRAS=(.*)", text)[1].split(","):
        assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()


def test_compose_accepts_its_file(tmp_path):
    env = {"S3_KEY": "key", "S3_SECRET": "secret", "ZOO": str(tmp_path)}
    flags = ["-f", DEPLOY / "compose.yaml", "--profile=job"]
    services = json.loads(run("docker-compose", *flags, "config", "--format=json", env=env).stdout)[
        "services"
    ]
    assert services["scheduler"]["build"]["context"] == str(ROOT)
    assert services["worker"]["volumes"] == services["convert"]["volumes"]
    assert not any("ports" in service for service in services.values())


def closed(schema):
    """Kubernetes drops unknown keys silently, so that a misspelt one would go unnoticed."""
    if isinstance(schema, list):
        return list(map(closed, schema))
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(item) for key, item in schema.items()}
    if schema.get("format") == "int-or-string":
        return {"type": ["integer", "string"]}
    if schema.get("type") == "object" and "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


def test_the_kubernetes_job_fits_the_operators_definitions():
    with servers.skipping_if_not_installed():
        (path,) = servers.package_folder("dask_kubernetes").glob("**/crds/daskjob.yaml")
    definition = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]
    (version,) = definition["versions"]
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    validator = jsonschema.Draft4Validator(schema)

    job, autoscaler = load("kubernetes/daskjob.yaml")
    (scaling,) = yaml.safe_load(path.with_name("daskautoscaler.yaml").read_text())["spec"][
        "versions"
    ]
    schema = closed(scaling["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft4Validator(schema).validate(autoscaler["spec"])
    assert job["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert job["kind"] == definition["names"]["kind"]
    validator.validate(job["spec"])
    # The definition includes that of a pod, which is most of the CronJob too.
    pod = load("kubernetes/nightly.yaml")[0]["spec"]["jobTemplate"]["spec"]["template"]
    validator.validate(job["spec"] | {"job": pod})

    job["spec"]["job"]["spec"]["containers"][0]["envfrom"] = []
    assert not validator.is_valid(job["spec"])


def test_the_kubernetes_job_waits_while_the_schedulers_image_is_pulled():
    job, _ = load("kubernetes/daskjob.yaml")
    (container,) = job["spec"]["job"]["spec"]["containers"]
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    timeout = dask.config.collect_env(variables)["distributed"]["comm"]["timeouts"]["connect"]
    assert dask.utils.parse_timedelta(timeout) >= 600


def test_the_kubernetes_parts_name_each_other():
    (job, autoscaler), (kustomization,) = (
        load("kubernetes/daskjob.yaml"),
        load("kubernetes/kustomization.yaml"),
    )
    cron, account, role, binding = load("kubernetes/nightly.yaml")
    assert job["spec"]["cluster"]["spec"]["scheduler"]["service"]["selector"] == {
        "dask.org/cluster-name": job["metadata"]["name"],
        "dask.org/component": "scheduler",
    }
    assert autoscaler["spec"]["cluster"] == job["metadata"]["name"]
    assert role["rules"][0]["resources"] == [
        f"{item['kind'].lower()}s" for item in (job, autoscaler)
    ]
    assert job["spec"]["job"]["spec"]["restartPolicy"] == "Never"
    pod = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert pod["volumes"][0]["configMap"]["name"] == kustomization["configMapGenerator"][0]["name"]
    assert pod["serviceAccountName"] == account["metadata"]["name"]
    assert binding["subjects"][0]["name"] == account["metadata"]["name"]
    assert binding["roleRef"]["name"] == role["metadata"]["name"]


def test_systemd_accepts_its_units(tmp_path):
    installed = str(Path(sys.executable).with_name("zooport"))
    for unit in (DEPLOY / "systemd").iterdir():
        text = unit.read_text().replace("/opt/zooport/bin/zooport", installed)
        (tmp_path / unit.name).write_text(text)
    done = run("systemd-analyze", "verify", "--man=no", *tmp_path.iterdir())
    assert "zooport." not in done.stderr  # unknown keys are only warned of


@pytest.mark.slow
def test_the_slurm_script_converts_on_the_workers_of_its_job_script(zoo, store, tmp_path):
    """`sbatch` is a stand-in that runs the job script here."""
    with servers.skipping_if_not_installed():
        servers.package_folder("dask_jobqueue")
    stand_ins = {
        "sbatch": f'cp "$1" {tmp_path}/job.sh\n'
        f'sed -i "s/distributed.cli.dask_worker/& --dashboard-address {servers.HOST}:0/" '
        f"{tmp_path}/job.sh\n"
        f'setsid bash {tmp_path}/job.sh >{tmp_path}/job.log 2>&1 &\necho "Submitted batch job $!"',
        "scancel": 'kill -KILL -- "-$1"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    loopback = {"host": servers.HOST, "dashboard_address": f"{servers.HOST}:0"}
    env = {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": repr(loopback),
        "DASK_JOBQUEUE__SLURM__SHARED_TEMP_DIRECTORY": str(tmp_path),
    }
    flags = ["--jobs=1", "--queue=night"]
    done = run(sys.executable, DEPLOY / "slurm/convert.py", zoo, store, *flags, env=env)
    assert done.stdout == "2 models, of which 0 failed\n"
    assert numbers(store) == {"a.onnx": [1], "vision/b.onnx": [1]}
    script = (tmp_path / "job.sh").read_text()
    for part in ("#SBATCH -p night", "--cpus-per-task=8", "--nthreads 8", f"tls://{servers.HOST}"):
        assert part in script


def test_the_alerts_fire_on_the_metrics_that_runs_write(tmp_path):
    def scenario(result, hours, alerts):
        lines = [line for line in metrics.text(result).splitlines() if not line.startswith("#")]
        samples = dict(line.rsplit(" ", 1) for line in lines)
        # The test's clock starts at 0, which is when the run ended.
        series = [
            {"series": name, "values": f"{0 if 'timestamp' in name else value}+0x{hours}"}
            for name, value in samples.items()
        ]
        expected = [{"labels": f'{{alertname="Zooport{name}"}}', "value": 1} for name in alerts]
        check = {"expr": "count by (alertname) (ALERTS)", "exp_samples": expected}
        return {
            "interval": "1h",
            "input_series": series,
            "promql_expr_test": [check | {"eval_time": f"{hours}h"}],
        }

    def result(**fields):
        return RunResult("id", "convert", "", "s3://models/store", **fields)

    tests = [
        scenario(result(), 24, []),
        scenario(result(models=[ModelResult("a", "onnx", "failed", known_failure=True)]), 1, []),
        scenario(result(models=[ModelResult("a", "onnx", "failed")]), 1, ["NewFailures"]),
        scenario(result(error="the disk is full"), 1, ["RunStopped"]),
        scenario(result(), 37, ["RunOverdue"]),
        scenario(result(), 2, ["MetricsMissing"]) | {"input_series": []},
    ]
    suite = {"rule_files": [str(DEPLOY / "prometheus/alerts.yaml")], "evaluation_interval": "1h"}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite | {"tests": tests}))
    run("promtool", "test", "rules", tmp_path / "suite.yaml")
