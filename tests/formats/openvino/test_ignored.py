import pytest

from tests.support.openvino_models import looping
from zooport_codecs.formats import Source
from zooport_codecs.formats.openvino import FORMAT

STRAYS = {
    "text in <net>": ("</net>", "x</net>"),
    "text in <body>": ("</body>", "x</body>"),
    "text in <layers>": ("</layers>", "x</layers>"),
    "text in <layer>": ("</layer>", "x</layer>"),
    "text in <port>": ("</port>", "x</port>"),
    "text in <data>": ('element_type="f32" />', 'element_type="f32">x</data>'),
    "all but the size in <dim>": ("<dim>", '<dim name="N">'),
    "the attribute a of <port_map>": ("<port_map>", '<port_map a="1">'),
    "the content of <edge>": ('to-port="0" />', 'to-port="0"><a/></edge>'),
}


def warnings_of(path):
    FORMAT.decode(source := Source.at(path))
    return source.warnings


@pytest.mark.parametrize("stray", STRAYS)
def test_what_an_export_would_lack_is_warned_of(stray, tmp_path):
    path = looping().write(tmp_path)
    assert warnings_of(path) == []
    path.write_text(path.read_text().replace(*STRAYS[stray], 1))
    assert warnings_of(path) == [f"an IR has no place for {stray}; exports leave that out"]
