"""Prints the profiles of an OTLP file as JSON, through OpenTelemetry's own schema."""

import json
import sys
from pathlib import Path

from opentelemetry.proto.profiles.v1development.profiles_pb2 import ProfilesData

data = ProfilesData.FromString(Path(sys.argv[1]).read_bytes())
tables = data.dictionary
strings = tables.string_table
for field, table in tables.ListFields():
    assert not table[0] if field.name == "string_table" else not table[0].ByteSize(), field.name
assert len(tables.ListFields()) == len(tables.DESCRIPTOR.fields)

known = ProfilesData()
known.CopyFrom(data)
known.DiscardUnknownFields()
assert known.ByteSize() == data.ByteSize(), "a field is not in the schema"


def attributes(indices):
    found = {}
    for attribute in (tables.attribute_table[index] for index in indices):
        key, value = strings[attribute.key_strindex], attribute.value
        assert key not in found
        found[key] = [item.string_value for item in value.array_value.values] or value.string_value
    return found


def frame(index):
    (line,) = tables.location_table[index].lines
    return f"{strings[tables.function_table[line.function_index].name_strindex]}:{line.line}"


def sample(message):
    return {
        "value": sum(message.values),
        "stack": [frame(index) for index in tables.stack_table[message.stack_index].location_indices],
        "attributes": attributes(message.attribute_indices),
    }


json.dump(
    [
        {
            "type": strings[profile.sample_type.type_strindex],
            "attributes": attributes(profile.attribute_indices),
            "samples": [sample(message) for message in profile.samples],
        }
        for profile in data.resource_profiles[0].scope_profiles[0].profiles
    ],
    sys.stdout,
)
