"""Verifying a TinyEngine net, which has no runtime: its export must equal the source."""

from __future__ import annotations

from itertools import zip_longest
from pathlib import Path
from typing import Any

from zooport.verify import Verdict, Verifier
from zooport.verify.reasons import Reason
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import Source, read_net, write_net
from zooport_codecs.formats.tinyengine import json_layout
from zooport_codecs.formats.tinyengine.training import params_of, scales_of
from zooport_codecs.graph import Net


class TinyEngineVerifier(Verifier):
    def check(self, net: Net) -> Verdict:
        source = self.context.path()
        expected = _content(source, self.context.net())
        try:
            export = write_net(net, self.context.scratch / "export" / source.name)[0]
            actual = _content(export, read_net(export))
        except ModelError as error:
            return Verdict("mismatch", Reason.EXPORT_UNREADABLE, str(error))
        for kind, items in expected.items():
            for before, after in zip_longest(items, actual[kind]):
                if not json_layout.same(before, after):
                    detail = f"the first {kind} to differ is {(before or after)[0]!r}"
                    return Verdict("mismatch", Reason.EXPORT_DIFFERS, detail)
        return Verdict("passed", max_error=0.0)


def _content(path: Path, net: Net) -> dict[str, list[tuple[str, Any]]]:
    """Return the named items of the three files. The ops come from the JSON, not from the net."""
    ops, _ = json_layout.load(Source.at(path).main)
    return {
        "op": [(op["name"], op) for op in ops],
        "param": [(key, tensor.digest()) for key, tensor in params_of(net).items()],
        "scale": list(scales_of(net).items()),
    }
