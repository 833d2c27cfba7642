"""What a run did. As JSON, this is what `--json` prints and what `runs/` keeps."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["converted", "unchanged", "failed", "exported"]


@dataclass
class ModelResult:
    """In a dry run, `status` is what it would be."""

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


@dataclass
class RunResult:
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

    @property
    def failed(self) -> list[ModelResult]:
        return [model for model in self.models if model.status == "failed"]

    @property
    def ok(self) -> bool:
        return self.error is None and not self.failed

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "models": [dict(vars(model)) for model in self.models]}
