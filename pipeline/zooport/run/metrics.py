"""This module writes a run's totals as Prometheus text, for node_exporter's textfile collector."""

from __future__ import annotations

import time
from collections import Counter

from zooport.results import RunResult
from zooport_codecs.storage import Location


def write(location: Location, run: RunResult) -> None:
    folder, name = location.split()
    folder.open().write(name, text(run).encode())


def text(run: RunResult) -> str:
    models = run.models
    statuses = Counter(model.status for model in models)
    done = [model for model in models if model.status != "failed"]
    checks = Counter(model.verification for model in done)
    gauges: dict[str, tuple[str, dict[str, float]]] = {
        "success": ("1 if the run finished and no model failed", {"": run.ok}),
        "completed": ("1 if the run got to its end", {"": run.error is None}),
        "end_timestamp_seconds": ("When the run ended", {"": round(time.time())}),
        "duration_seconds": ("How long the run took", {"": run.seconds}),
        "models": (
            "Models by status",
            {
                f',status="{s}"': statuses[s]
                for s in ("converted", "exported", "unchanged", "failed")
            },
        ),
        "new_failures": (
            "Failures that no earlier run had",
            {"": sum(not model.known_failure for model in run.failed)},
        ),
        "verifications": (
            "Models that did not fail, by the outcome of their verification",
            {f',outcome="{outcome}"': checks[outcome] for outcome in ("passed", "skipped", "off")},
        ),
        "dropped_rules": (
            "Rules left out because they broke a model",
            {"": sum(len(model.dropped_rules) for model in done)},
        ),
        "left_source": ("Stored models that the source no longer has", {"": len(run.left_source)}),
        "written_bytes": ("Bytes of weights written", {"": sum(m.bytes_written for m in models)}),
    }
    labels = (
        f'command="{run.command}",store="{_escaped(run.store)}",prefix="{_escaped(run.prefix)}"'
    )
    lines = []
    for name, (about, samples) in gauges.items():
        lines += [f"# HELP zooport_run_{name} {about}.", f"# TYPE zooport_run_{name} gauge"]
        lines += [f"zooport_run_{name}{{{labels}{more}}} {n + 0}" for more, n in samples.items()]
    return "\n".join([*lines, ""])


def _escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
