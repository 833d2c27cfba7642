"""The operator sets that a model or a function imports, in its `extras`."""

from __future__ import annotations

from typing import Any


def standard(domain: str) -> str:
    """Return "" for either name of the standard domain, and any other domain as it is."""
    return "" if domain == "ai.onnx" else domain


def opsets(extras: dict[str, Any]) -> dict[str, int]:
    """Return the imported version of each domain."""
    imports = extras.get("opset_import", ())
    return {standard(entry.get("domain", "")): entry.get("version", 0) for entry in imports}


def opset(extras: dict[str, Any], domain: str = "") -> int | None:
    return opsets(extras).get(domain)


def set_opset(extras: dict[str, Any], version: int, domain: str = "") -> None:
    imports = extras.setdefault("opset_import", [])
    entries = [entry for entry in imports if standard(entry.get("domain", "")) == domain]
    for entry in entries:
        entry["version"] = version
    if not entries:
        imports.append({"domain": domain, "version": version})
