import tempfile
from pathlib import Path

import pytest

from zooport.options import ModelOptions
from zooport.rewrite import Journal
from zooport.rewrite.journal import Correspondence
from zooport.stages.order import translation
from zooport.stages.stage import Resources, StageContext
from zooport.verify import VerifyContext
from zooport.verify.translation import compare_across
from zooport_codecs.formats import read_net


@pytest.fixture
def across(tmp_path):
    """Compare the file at `path` with `net`, which stands for its translation."""

    def across(path, net, correspondence=None, memory=2 << 30, **options):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path))
        settings = ModelOptions(**options)
        context = VerifyContext(
            lambda: read_net(path), lambda: path, settings, scratch, memory, 120
        )
        return compare_across(context, net, correspondence or Correspondence())

    return across


@pytest.fixture
def translated(across, tmp_path):
    """Translate the file at `path`, damage the result with `plant`, and return the verdict."""

    def translated(path, plant=lambda net: None, to="onnx", **options):
        resources = Resources(tmp_path / "room", 2 << 30, 1, 600)
        context = StageContext(ModelOptions(**options), Journal(), resources)
        net = translation(to).apply(read_net(path), context)
        plant(net)
        return across(path, net, context.journal.correspondence, **options)

    return translated
