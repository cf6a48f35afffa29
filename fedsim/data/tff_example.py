"""The `tf.train.Example` message, declared here so that using it does not load TensorFlow."""

from collections.abc import Mapping

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import Message

_Field = descriptor_pb2.FieldDescriptorProto
_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}


def _declare_example() -> type[Message]:
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")

    def declare(name: str, fields: Mapping[str, int | str], *, repeated: bool = False) -> None:
        """A field's type is a scalar type's number, or the name of another message."""
        message = file.message_type.add(name=name)
        label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        for number, (field, field_type) in enumerate(fields.items(), 1):
            if isinstance(field_type, str):
                message.field.add(name=field, number=number, label=label, type_name=field_type)
            else:
                message.field.add(name=field, number=number, label=label, type=field_type)

    declare("Bytes", {"value": _Field.TYPE_BYTES}, repeated=True)
    declare("Floats", {"value": _Field.TYPE_FLOAT}, repeated=True)
    declare("Ints", {"value": _Field.TYPE_INT64}, repeated=True)
    declare("Feature", {"bytes_list": "Bytes", "float_list": "Floats", "int64_list": "Ints"})
    declare("Entry", {"key": _Field.TYPE_STRING, "value": "Feature"})  # A map, on the wire.
    declare("Features", {"feature": "Entry"}, repeated=True)
    declare("Example", {"features": "Features"})
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


_Example = _declare_example()


def parse(serialized: bytes) -> dict[str, np.ndarray]:
    """Returns each feature of a serialized example as a flat array."""
    features = {}
    for entry in _Example.FromString(serialized).features.feature:
        for field, values in entry.value.ListFields():
            features[entry.key] = np.array(values.value[:], _DTYPES[field.name])
    return features


def serialize(features: Mapping[str, str | np.ndarray | np.generic]) -> bytes:
    """Returns one example with these features. Arrays are flattened."""
    example = _Example()
    for name, value in features.items():
        feature = example.features.feature.add(key=name).value
        if isinstance(value, str):
            feature.bytes_list.value.append(value.encode())
        else:
            values = feature.float_list if value.dtype.kind == "f" else feature.int64_list
            values.value.extend(value.reshape(-1).tolist())
    return bytes(example.SerializeToString())
