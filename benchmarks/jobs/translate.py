"""zooport's stages from file to file, as a single-purpose converter works: no store, one process.

    translate FORMAT CONFIG FOLDER SOURCE...

CONFIG may be empty.
"""

from __future__ import annotations

import sys
from pathlib import Path

from zooport.config.settings import Settings
from zooport.rewrite import Journal
from zooport.stages.order import stages_for
from zooport.stages.stage import Resources, StageContext
from zooport_codecs.formats import get_format, read_net, write_net


def translate(to: str, config: str, folder: Path, sources: list[Path]) -> None:
    settings = Settings.load(config or None, {"to": to})
    resources = Resources(folder / "scratch", memory=sys.maxsize, threads=1, timeout=3600)
    for source in sources:
        net, options = read_net(source), settings.for_model(source.name)
        context = StageContext(options, Journal(), resources)
        for stage in stages_for(net.format, options):
            net = stage.apply(net, context)
        write_net(net, folder / f"{source.stem}{get_format(to).suffixes[0]}")


if __name__ == "__main__":
    translate(sys.argv[1], sys.argv[2], Path(sys.argv[3]), list(map(Path, sys.argv[4:])))
