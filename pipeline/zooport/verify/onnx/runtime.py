"""What happens in the runtime's own process. Outputs stay there or on the disk."""

from __future__ import annotations

import pickle
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zooport.verify import compare
from zooport.verify.onnx.feeds import Feed
from zooport.verify.onnx.staging import Program
from zooport.verify.onnx.subgraphs import FED, direction
from zooport_codecs.graph import Array

_MAX_MESSAGE = 400
_SOURCE_PLACE = re.compile(r"\[ONNXRuntimeError\] : \d+ : |\S+\.(cc|h|cpp):\d+ (\S+ )?\S+\(.*?\) ")


class LoadError(Exception):
    """The runtime refuses the model."""


class RunError(Exception):
    """The runtime refuses the inputs, or fails on them."""


class Case(NamedTuple):
    """A set of inputs, and the file that holds what the source gave for them."""

    feed: Feed
    path: Path


@dataclass
class Findings:
    largest: float = 0.0  # absolute error
    relative: dict[str, float] = field(default_factory=dict)  # for each value that differs at all
    faults: dict[str, str] = field(default_factory=dict)  # for each that differs too much
    is_blank: bool = True  # no expected value holds anything that a fault would change

    @property
    def worst(self) -> float:
        return max(self.relative.values(), default=0.0)

    @property
    def first_fault(self) -> str:
        return next(iter(self.faults.values()), "")


def _open(program: Program, optimised: bool = False) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1  # each worker verifies, and sums keep their order
    # Both would cost memory and time to speed up later runs, of which there is one.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.disable_prepacking", "1")
    model: str | bytes = str(program.path)
    if program.data_folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(program.data_folder))
        model = program.path.read_bytes()
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise LoadError(_brief(error).replace(str(program.path), program.path.name)) from None


class _Session:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._session = _open(program)

    def run(self, inputs: dict[str, Any]) -> dict[str, Any]:
        session = self._session or _open(self._program)
        if self._program.is_random:  # only a new session draws from the start of its seeds again
            self._session = None
        names = [output.name for output in session.get_outputs()]
        try:
            return dict(zip(names, session.run(None, inputs), strict=True))
        except Exception as error:
            raise RunError(_brief(error)) from None


def _brief(error: Exception) -> str:
    text = _SOURCE_PLACE.sub("", " ".join(str(error).split()))
    return text if len(text) <= _MAX_MESSAGE else text[:_MAX_MESSAGE] + "..."


def _save(data: object, path: Path) -> None:
    """The file appears whole or not at all, since this process may be killed."""
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        pickle.dump(data, file, protocol=5)
    partial.replace(path)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return pickle.load(file)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """Any output as named arrays, of which the first gives a container's structure."""
    if isinstance(value, list):
        yield f"{name} (length)", np.asarray(len(value))
        for index, item in enumerate(value):
            yield from _arrays(f"{name}[{index}]", item)
    elif isinstance(value, dict):
        keys = sorted(value)
        yield f"{name} (keys)", np.asarray(keys)
        items = np.asarray([value[key] for key in keys])
        yield name, items.astype(np.float32) if items.dtype.kind == "f" else items
    else:
        yield name, np.asarray("absent" if value is None else value)


def _is_blank(array: Array) -> bool:
    """Whether it is empty, zero or one value throughout, as from a detector that sees nothing."""
    if array.size <= 1:
        return not (array.size and array.item())
    return bool((array == array.flat[0]).all())


def _soundness(outputs: Mapping[str, Any]) -> float:
    """The mean share of finite elements. NaN equals NaN whatever the model, so it shows nothing."""
    arrays = [array for name, value in outputs.items() for _, array in _arrays(name, value)]
    shares = [np.isfinite(a).mean() if a.dtype.kind in "fc" and a.size else 1.0 for a in arrays]
    return float(np.mean(shares)) if shares else 0.0


def try_source(program: Program, sets: Sequence[Sequence[Feed]], paths: Sequence[Path]) -> None:
    """Save the outputs for the first candidate of each set that gives only finite ones.

    Failing that, the best of a few serves. The candidate's index goes beside them, in a .feed file.
    """
    session, refusal = _Session(program), None
    for candidates, path in zip(sets, paths, strict=True):
        best, tries = 0.0, 3
        for index, feed in enumerate(candidates):
            try:
                outputs = session.run(feed.make())
            except (RunError, ValueError, TypeError, OverflowError) as error:
                refusal = refusal or RunError(_brief(error))
                continue
            if (soundness := _soundness(outputs)) > best:
                best = soundness
                _save(outputs, path)
                _save(index, path.with_suffix(".feed"))
            if best == 1 or not (tries := tries - 1):
                break
            refusal = refusal or RunError("its outputs hold no finite number")
    if not any(path.exists() for path in paths):
        raise refusal or RunError("it has no outputs")


def optimiser_refusal(program: Program) -> str:
    """Why the model does not load with the runtime's optimisations on, as they are for users."""
    try:
        _open(program, optimised=True)
    except LoadError as error:
        return str(error)
    return ""


def record(program: Program, cases: Sequence[Case]) -> dict[str, tuple[str, int]]:
    """Save the outputs, and give the type and rank of those that are always float tensors."""
    session = _Session(program)
    kinds: list[dict[str, tuple[str, int]]] = []
    for case in cases:
        outputs = session.run(case.feed.make())
        _save(outputs, case.path)
        arrays = {name: a for name, a in outputs.items() if isinstance(a, np.ndarray)}
        kinds.append({n: (a.dtype.name, a.ndim) for n, a in arrays.items() if a.dtype.kind == "f"})
        del outputs, arrays
    return {name: kind for name, kind in kinds[0].items() if all(k[name] == kind for k in kinds)}


def judge(
    program: Program,
    cases: Sequence[Case],
    precisions: Mapping[str, str],
    fed: Sequence[str] = (),
    inner: Container[str] = (),
) -> list[Findings]:
    """Compare with the saved outputs, of which those named in `fed` are inputs as well.

    With `fed`, a fault is final, so the cases after it are not run.
    """
    session, findings = _Session(program), []
    for case in cases:
        expected = load(case.path)
        actual = session.run(case.feed.make() | {name + FED: expected[name] for name in fed})
        findings.append(_compare(expected, actual, precisions, inner))
        del expected, actual
        if fed and findings[-1].faults:
            break
    return findings


def sensitivity(
    program: Program,
    case: Case,
    precisions: Mapping[str, str],
    types: Mapping[str, str],
    strengths: Sequence[int],
) -> tuple[int, Findings]:
    """The first of `strengths`, in ulps, at which a shaken source disagrees with itself."""
    session, inputs = _Session(program), case.feed.make()

    def run(ulps: int) -> dict[str, Any]:
        steps = {name: compare.TOLERANCES[dtype].ulp for name, dtype in types.items()}
        factors = {name: 1 + ulps * direction(name) * step for name, step in steps.items()}
        return session.run(inputs | {n + FED: np.asarray(f, types[n]) for n, f in factors.items()})

    expected = load(case.path)
    for ulps in strengths:
        if (findings := _compare(expected, run(ulps), precisions)).faults:
            break
    return abs(ulps), findings


def _compare(
    expected: Mapping[str, Any],
    actual: Mapping[str, Any],
    precisions: Mapping[str, str],
    inner: Container[str] = (),
) -> Findings:
    findings = Findings()
    for name in filter(expected.__contains__, actual):
        pairs = zip(_arrays(name, expected[name]), _arrays(name, actual[name]), strict=False)
        for (label, want), (_, got) in pairs:
            findings.is_blank = findings.is_blank and _is_blank(want)
            verdict = compare.compare(
                [(label, want)], [(label, got)], precisions.get(name), inner=name in inner
            )
            if verdict.outcome != "passed":
                findings.faults.setdefault(name, verdict.detail)
            if verdict.outcome != "passed" or verdict.max_error:
                findings.largest = max(findings.largest, verdict.max_error or 0.0)
                error = compare.relative_error(want, got)
                findings.relative[name] = max(error, findings.relative.get(name, 0.0))
    return findings
