"""The record of what was done to a net."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Counterpart:
    """The value in a translated net that corresponds to a value in the source net."""

    name: str
    # Transposing the source's array by these axes gives the counterpart's. None if the layouts are
    # the same.
    axes: tuple[int, ...] | None = None


@dataclass
class Correspondence:
    """How a translation relates to its source. Inputs and outputs correspond by position."""

    signature: str | None = None  # the source's entry point, if it has several
    # For each piece of the source's state: the input that takes it and the output that gives it.
    state: list[tuple[str, str]] = field(default_factory=list)
    # The key is the value's index in the source's `Graph.values()`, since names may repeat there.
    values: dict[int, Counterpart] = field(default_factory=dict)


@dataclass
class Journal:
    """The rules, migration steps and warnings that were recorded for one net."""

    rules: Counter[str] = field(default_factory=Counter)
    declined: Counter[tuple[str, str]] = field(default_factory=Counter)  # by rule and reason
    steps: list[str] = field(default_factory=list)  # of migrations, such as "0.25 -> 0.30"
    warnings: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # plain data for the stored header
    correspondence: Correspondence = field(default_factory=Correspondence)  # after a translation

    @property
    def changed(self) -> bool:
        return bool(self.rules or self.steps)

    def extend(self, later: Journal) -> None:
        """Append the entries of a later journal to this one."""
        self.rules += later.rules
        self.declined += later.declined
        self.steps += later.steps
        self.warnings += later.warnings
        self.details |= later.details
