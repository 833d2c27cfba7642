"""Results say what a run did. As JSON, they are what `--json` prints and what `runs/` keeps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from zooport_codecs.document.header import Header
    from zooport_codecs.errors import ErrorKind

Status = Literal["converted", "unchanged", "failed", "exported"]

_WORST_LAYERS = 10


def _quantization(header: Header) -> dict[str, Any]:
    """Return a header's record of quantisation, with the layers counted and the worst ones kept."""
    details = header.details.get("quantization", {})
    if not (layers := details.get("layers")):
        return {}
    worst = sorted(layers, key=lambda name: -layers[name]["error"])[:_WORST_LAYERS]
    return {
        **{key: details[key] for key in ("type", "budget", "error", "outputs", "milliseconds")},
        "precisions": dict(Counter(layer["precision"] for layer in layers.values())),
        "layers": {
            name: {"precision": layers[name]["precision"], "error": layers[name]["error"]}
            for name in worst
        },
    }


def _nets_of(bundle: Header) -> dict[str, dict[str, Any]]:
    """Return the formats and the quantisation of each member of a bundle that has nodes."""
    return {
        path: {
            "format": member.format,
            "source_format": member.source_format,
            "quantization": _quantization(member),
        }
        for path, member in bundle.by_member().items()
        if member.nodes
    }


@dataclass
class ModelResult:
    """Says what a run did with one model. In a dry run, `status` is what it would be."""

    name: str
    format: str
    status: Status
    error: str | None = None
    known_failure: bool = False  # it failed in an earlier run, and was not tried again
    reason: str = ""  # why it was redone
    version: str | None = None  # the one that is current after the run
    published: bool = False  # whether this run made that version
    format_version: str = ""
    previous_format_version: str = ""
    nodes_before: int = 0
    nodes_after: int = 0
    bytes_before: int = 0
    bytes_after: int = 0
    bytes_written: int = 0
    rules: dict[str, int] = field(default_factory=dict)
    dropped_rules: dict[str, str] = field(default_factory=dict)
    steps: list[str] = field(default_factory=list)
    verification: Literal["passed", "skipped", "off"] = "off"
    verification_reason: str = ""
    max_error: float | None = None
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    error_kind: str | None = None  # a value of `ErrorKind`
    variant: str = ""
    source_format: str = ""  # if the model was translated
    members: int = 0  # of a bundle
    cpu_seconds: float = 0.0  # of all its tasks, with their runtimes
    peak_memory_bytes: int = 0  # of the largest of them
    # For a quantised model: its header's record, with only the layers whose error is largest.
    quantization: dict[str, Any] = field(default_factory=dict)
    # For a bundle: the `format`, `source_format` and `quantization` of each net, by its path.
    nets: dict[str, dict[str, Any]] = field(default_factory=dict)

    # The methods below are for zooport's own use.

    @property
    def cause(self) -> str:
        """Return the error without the model's name."""
        return (self.error or "").removeprefix(f"{self.name}: ")

    def fail(self, cause: str, kind: ErrorKind) -> None:
        self.status, self.error, self.error_kind = "failed", f"{self.name}: {cause}", kind.value

    def describe(self, header: Header) -> None:
        """Copy what the header of the model's current version says."""
        self.format_version, self.source_format = header.format_version, header.source_format
        self.members = len(header.members)
        self.nodes_before, self.nodes_after = header.nodes_before, header.nodes
        self.bytes_before, self.bytes_after = header.source_bytes, header.stored_bytes
        self.rules, self.dropped_rules = header.rules, header.dropped_rules
        self.verification = header.verification["outcome"]
        self.verification_reason = header.verification.get("reason", "")
        self.max_error = header.verification.get("max_error")
        self.quantization = _quantization(header)
        self.nets = _nets_of(header) if header.members else {}

    def add_usage(self, cpu_seconds: float, peak_memory_bytes: int) -> None:
        self.cpu_seconds = round(self.cpu_seconds + cpu_seconds, 2)
        self.peak_memory_bytes = max(self.peak_memory_bytes, peak_memory_bytes)

    def as_remembered(self) -> ModelResult:
        """Return the result that later runs report, for as long as nothing changes."""
        return replace(
            self,
            status="unchanged" if self.error is None else "failed",
            known_failure=self.error is not None,
            reason="",
            published=False,
            bytes_written=0,
            steps=[],
            warnings=[],
            seconds={},
            cpu_seconds=0.0,
            peak_memory_bytes=0,
        )


@dataclass
class RunResult:
    """Says what one run of `convert`, `migrate` or `export` did."""

    id: str
    command: str
    started: str
    store: str
    source: str | None = None
    dest: str | None = None
    prefix: str = ""
    dry_run: bool = False
    seconds: float = 0.0
    models: list[ModelResult] = field(default_factory=list)
    passed_over: int = 0  # files that are not models
    left_source: list[str] = field(default_factory=list)  # models that stay in the store
    warnings: list[str] = field(default_factory=list)
    error: str | None = None  # why the run stopped early; only ever seen in its record
    sources: list[str] = field(default_factory=list)  # `source` has them on one line
    variants: list[str] = field(default_factory=list)
    passed_over_files: dict[str, str] = field(default_factory=dict)  # each with the reason
    deleted: list[str] = field(default_factory=list)  # from DEST, by `export --delete`

    @property
    def failed(self) -> list[ModelResult]:
        return [model for model in self.models if model.status == "failed"]

    @property
    def ok(self) -> bool:
        return self.error is None and not self.failed

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "models": [dict(vars(model)) for model in self.models]}
