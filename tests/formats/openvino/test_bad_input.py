import random
import re

import pytest

from tests.support.nets import document_text, mutations, through_document
from tests.support.openvino_models import Ir, looping, sample, write_sample
from zooport.migrations.openvino import MIGRATOR
from zooport.options import ModelOptions
from zooport.passes.openvino import PASSES
from zooport.rewrite import Journal
from zooport_codecs.errors import ModelError
from zooport_codecs.formats import detect, overlap, read_net, write_net
from zooport_codecs.formats.openvino import FORMAT, markup

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9000\n"
LAUGHS = '<!DOCTYPE x [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]>\n<net '


@pytest.mark.parametrize(
    "head",
    [
        b'<?xml version="1.0"?>\n<annotation><net version="10"/></annotation>',
        b'<?xml version="1.0"?>\n<net version="1.9"><edge id="road"/></net>',
        b'<!DOCTYPE plist PUBLIC "a" "b"><plist/>',
        b"<network/>",
        b"<!--" + b" " * 4092,
        b"plain words",
    ],
)
def test_other_xml_is_passed_over(head):
    assert detect("notes.xml", head) is None


def test_an_ir_is_told_by_its_content():
    assert detect("model.ir", sample().text().encode()[:4096]) is FORMAT


@pytest.mark.parametrize("size", [0, 1, 10, 22, 25, 30, 45, 60, 500, -8])
def test_a_truncated_file_fails(size, tmp_path):
    path = write_sample(tmp_path)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(ModelError, match=r"truncated|empty"):
        read_net(path)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".xml", POINTER, "Git LFS pointer"),
        (".bin", POINTER, "sample.bin is a Git LFS pointer"),
        (".bin", None, "sample.bin is missing"),
        (".bin", bytes(100), "Const layer 'w': sample.bin is truncated"),
    ],
)
def test_a_file_that_is_not_all_there(suffix, content, message, tmp_path):
    path = write_sample(tmp_path)
    path.with_suffix(suffix).unlink()
    if content:
        path.with_suffix(suffix).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        read_net(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<net ", LAUGHS, "DTDs and entities are refused"),
        ("<net ", '<!DOCTYPE net SYSTEM "net.dtd">\n<net ', "DTDs and entities are refused"),
        ('"image"', '"&other;"', "undefined entity"),
        ('"?>', '" encoding="klingon"?>', "unknown encoding 'klingon'"),
        ('"?>', '" encoding="zlib"?>', "unknown encoding 'zlib'"),
        ('version="10"', 'version="7"', "IR version 7 is not supported"),
        ('version="10"', 'version="12"', "IR version 12 is not supported"),
        ("</edges>", "</edges>" + "<a>" * 5000, "nested too deeply; the limit is 64"),
        ('offset="8"', 'offset="-8"', "truncated or damaged"),
        ('offset="8"', 'offset="99999999999"', "needed at offset 99,999,999,999"),
        ('offset="8"', 'offset="x"', "offset is 'x'"),
        ('shape="8, 16', 'shape="800000000000, 16', "takes 460800000000000 bytes"),
        ('shape="8, 16', 'shape="?, 16', "its shape is dynamic"),
        ('shape="8, 16', 'shape="' + "1, " * 99 + "16", "axes; the limit is 64"),
        ('layer id="1"', 'layer id="0"', "two layers have the id 0"),
        ('from-layer="3"', 'from-layer="33"', "port 0 of layer 33: no such port"),
        ('to-layer="4" to-port="1"', 'to-layer="4" to-port="0"', "two edges end at port 0"),
        ('from-layer="3" from-port="0"', 'from-layer="6" from-port="1"', "a cycle"),
        ('element_type="f32" shape="8', 'element_type="string" shape="8', "not a table of 1152"),
    ],
)
def test_damage_is_named(old, new, message, tmp_path):
    path = write_sample(tmp_path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(ModelError, match=message):
        read_net(path)


def test_a_map_must_name_an_end_of_its_body(tmp_path):
    path = looping().write(tmp_path)
    path.write_text(path.read_text().replace('internal_layer_id="1"', 'internal_layer_id="0"'))
    with pytest.raises(ModelError, match="names layer 0, no parameter of the body"):
        read_net(path)


@pytest.mark.parametrize("limit", ["MAX_XML_BYTES", "MAX_ELEMENTS"])
def test_limits_on_size(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(markup, limit, 50)
    with pytest.raises(ModelError, match="the limit is 50"):
        read_net(write_sample(tmp_path))


def test_overlapping_constants_cannot_multiply_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(overlap, "MAX_OVERLAP_BYTES", 0)
    ir = Ir(weights=bytearray(1000))
    ir.output(*(ir.raw("u8", [900], offset=offset, size=900) for offset in range(20)))
    with pytest.raises(ModelError, match="overlapping constants add up to more than 16,000"):
        read_net(ir.write(tmp_path))


def well_formed_mutations(text, count):
    """Most damage to bytes stops at the XML parser, so change attributes and drop lines too."""
    rng, values = random.Random(0), list(re.finditer(r'"[^"]*"', text))
    odd = ['""', '"-1"', '"0"', '"1"', '"..."', '"u4"', '"string"', '"Const"', '"Result"', '"9e9"']
    for _ in range(count):
        if rng.random() < 0.8:
            old, new = rng.choice(values), rng.choice([*odd, *rng.sample(values, 10)])
            new = new if isinstance(new, str) else new[0]
            yield (text[: old.start()] + new + text[old.end() :]).encode()
        else:
            old = rng.choice(list(re.finditer(r"<[^<]*/>|<(\w+)>[^<]*</\1>", text)))
            yield (text[: old.start()] + old[0] * rng.choice([0, 2]) + text[old.end() :]).encode()


@pytest.mark.parametrize("ir", [sample(), looping()])
def test_a_mutated_file_gives_a_net_or_our_own_error(ir, tmp_path):
    path, nets = ir.write(tmp_path), 0
    for data in [*mutations(ir.text().encode(), 100), *well_formed_mutations(ir.text(), 250)]:
        path.write_bytes(data)
        try:
            net = read_net(path)
        except ModelError:
            continue
        nets += 1
        out = write_net(through_document(net), tmp_path / "out.xml")[0]
        assert document_text(read_net(out)) == document_text(net)
        try:
            for target in ("11", "opset16"):
                MIGRATOR.migrate(net, target, ModelOptions(), Journal())
        except ModelError:
            continue
        PASSES.apply(net)
        read_net(write_net(net, out)[0])
    assert nets > 30
