"""Our table of Caffe's fields, against the installed Caffe's own descriptors."""

import subprocess

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from helpers import needs_caffe
from posebox.engines.analysis.kinds import CAFFE_ONLY, KINDS
from posebox.engines.caffe_install import caffe_command
from posebox.formats.schema import message_class
from posebox.formats.schema_table import LATER_FIELDS, MESSAGES

pytestmark = needs_caffe
PARTIAL = {"LayerParameter", "V1LayerParameter"}  # only the fields that we read


def ask_caffe(expression):
    script = f"import sys, caffe; sys.stdout.buffer.write({expression})"
    return subprocess.run([*caffe_command(), "-c", script], capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def pool():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(
        descriptor_pb2.FileDescriptorProto.FromString(
            ask_caffe("caffe.proto.caffe_pb2.DESCRIPTOR.serialized_pb")
        )
    )
    return pool


def describe(field):
    members = field.enum_type and {value.name: value.number for value in field.enum_type.values}
    kind = field.message_type.name if field.message_type else field.type
    if field.is_packed and field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        kind = field.TYPE_BYTES  # the same on the wire
    default = None if field.is_repeated or field.message_type else field.default_value
    return field.number, kind, field.is_repeated, default, members


@pytest.mark.parametrize("name", MESSAGES)
def test_numbers_types_and_defaults(pool, name):
    ours = {field.name: describe(field) for field in message_class(name).DESCRIPTOR.fields}
    for field in LATER_FIELDS.get(name, ()):
        del ours[field]
    theirs = {field.name: describe(field) for field in pool.FindMessageTypeByName(f"caffe.{name}").fields}
    assert ours == ({field: theirs.get(field) for field in ours} if name in PARTIAL else theirs)


def test_every_layer_of_caffe_is_implemented_or_refused_by_name():
    assert set(ask_caffe("' '.join(caffe.layer_type_list()).encode()").decode().split()) == {
        *KINDS,
        *CAFFE_ONLY,
    }
