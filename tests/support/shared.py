"""Real model files that lie beside the checkout, where they exist."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
ZOO = ROOT.parent / "shared" / "zoo"

needs_zoo = pytest.mark.skipif(not ZOO.is_dir(), reason="../shared/zoo is missing")


def zoo_files(pattern):
    """Parameters for the files that match, or a single skipped one that says why there are none."""
    paths = sorted(ZOO.glob(pattern))
    return [pytest.param(path, id=path.name) for path in paths] or [
        pytest.param(None, marks=needs_zoo)
    ]
