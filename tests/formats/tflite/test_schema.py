"""Our table of TFLite's schema, against the bindings that LiteRT generates from the real one."""

import numpy as np
import pytest

from tests.support.tflite_models import tfl
from zooport_codecs.formats.tflite import schema
from zooport_codecs.formats.tflite.schema_enums import ENUMS, UNSIGNED
from zooport_codecs.formats.tflite.schema_tables import TABLES
from zooport_codecs.formats.tflite.writer import lay_out

# The bindings leave these out, but files from older converters have them.
DEPRECATED = {"new_height", "new_width", "deprecated_tag"}
UNION_MEMBERS = {name for union in UNSIGNED for name in schema.numbers(union)} - {"NONE"}


@pytest.mark.parametrize("enum", ENUMS)
def test_an_enum_has_the_members_of_the_runtime(enum):
    members = vars(getattr(tfl, enum))
    assert schema.numbers(enum) == {k: v for k, v in members.items() if not k.startswith("_")}


def telling_number(dtype):
    """A number that comes back unchanged only if it is read as this very type."""
    if dtype in ("bool", "float32"):
        return {"bool": True, "float32": -1.5}[dtype]
    limits = np.iinfo(dtype)
    return limits.min + 1 if limits.min else limits.max - 1


def as_the_runtime_reads(table, fields):
    data = b"".join(lay_out(table, fields, b"TFL3", 1 << 20).pieces)
    read = getattr(tfl, f"{table}T").InitFromPackedBuf(bytearray(data))
    return {name.lower(): value for name, value in vars(read).items()}


@pytest.mark.parametrize("table", sorted(TABLES.keys() | UNION_MEMBERS))
def test_a_table_has_the_fields_of_the_runtime(table):
    slots = schema.fields_of(table)
    fields = {f.name.replace("_", ""): f for f in slots.values() if f.name not in DEPRECATED}
    defaults = as_the_runtime_reads(table, {})
    assert defaults == {k: f.default if f.kind == "scalar" else None for k, f in fields.items()}

    for key, field in fields.items():

        def read(value, key=key, field=field, **others):
            return as_the_runtime_reads(table, {field.name: value, **others})[key]

        if field.kind == "scalar":
            number = not field.default if field.type == "bool" else telling_number(field.type)
            assert read(number) == number
        elif field.kind == "vector":
            array = read([telling_number(field.type)])
            assert (array.dtype, array.tolist()) == (field.type, [telling_number(field.type)])
        elif field.kind == "string":
            assert read("text") in ("text", b"text")
        elif field.kind == "union":
            tag = slots[field.slot - 1]
            member = schema.names(tag.enum)[1]
            assert type(read({}, **{tag.name: member})).__name__ == f"{member}T"
        else:
            inner = read({}) if field.kind == "table" else read([{}])[0]
            assert type(inner).__name__ == f"{field.type}T"
