"""The part of TensorFlow's message format that spec files use, so that TensorFlow is not needed."""

import functools
from typing import Any, TypeAlias

# A protobuf message. Its class, and so its fields, exist only at run time.
Message: TypeAlias = Any

# Each name's position is its number in the format.
DATA_TYPES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2
    FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4
""".split()  # noqa: SIM905
SPEC_CLASSES = """
    UNKNOWN SPARSE_TENSOR_SPEC INDEXED_SLICES_SPEC RAGGED_TENSOR_SPEC TENSOR_ARRAY_SPEC
    DATA_DATASET_SPEC DATA_ITERATOR_SPEC OPTIONAL_SPEC PER_REPLICA_SPEC VARIABLE_SPEC
    ROW_PARTITION_SPEC RESERVED_SPEC REGISTERED_TYPE_SPEC EXTENSION_TYPE_SPEC
""".split()  # noqa: SIM905

_ENUMS = {"DataType": [f"DT_{name}" for name in DATA_TYPES], "SpecClass": SPEC_CLASSES}
_DENSE = {"name": (1, "string"), "shape": (2, "Shape"), "dtype": (3, "DataType")}

# Each field's number and type. A star marks a repeated field.
_MESSAGES = {
    "StructuredValue": {
        "none_value": (1, "Nothing"),
        "float64_value": (11, "double"),
        "int64_value": (12, "sint64"),
        "string_value": (13, "string"),
        "bool_value": (14, "bool"),
        "tensor_shape_value": (31, "Shape"),
        "tensor_dtype_value": (32, "DataType"),
        "tensor_spec_value": (33, "TensorSpec"),
        "type_spec_value": (34, "TypeSpec"),
        "bounded_tensor_spec_value": (35, "BoundedTensorSpec"),
        "list_value": (51, "Sequence"),
        "tuple_value": (52, "Sequence"),
        "dict_value": (53, "Dict"),
        "named_tuple_value": (54, "NamedTuple"),
    },
    "Nothing": {},
    "Sequence": {"values": (1, "*StructuredValue")},
    # A map in TensorFlow. As a list it keeps the file's order, and shows a repeated key.
    "Dict": {"fields": (1, "*Pair")},
    "NamedTuple": {"name": (1, "string"), "values": (2, "*Pair")},
    "Pair": {"key": (1, "string"), "value": (2, "StructuredValue")},
    "Shape": {"dim": (2, "*Dim"), "unknown_rank": (3, "bool")},
    "Dim": {"size": (1, "int64"), "name": (2, "string")},
    "TensorSpec": _DENSE,
    "BoundedTensorSpec": _DENSE | {"minimum": (4, "Tensor"), "maximum": (5, "Tensor")},
    "TypeSpec": {
        "type_spec_class": (1, "SpecClass"),
        "type_state": (2, "StructuredValue"),
        "type_spec_class_name": (3, "string"),
        "num_flat_components": (4, "int32"),
    },
    "Tensor": {
        "dtype": (1, "DataType"),
        "tensor_shape": (2, "Shape"),
        "version_number": (3, "int32"),
        "tensor_content": (4, "bytes"),
        "float_val": (5, "*float"),
        "double_val": (6, "*double"),
        "int_val": (7, "*int32"),
        "string_val": (8, "*bytes"),
        "scomplex_val": (9, "*float"),
        "int64_val": (10, "*int64"),
        "bool_val": (11, "*bool"),
        "dcomplex_val": (12, "*double"),
        "half_val": (13, "*int32"),
        "uint32_val": (16, "*uint32"),
        "uint64_val": (17, "*uint64"),
    },
}


@functools.cache
def structured_value() -> type[Message]:
    """The message class. It is in a pool apart, so it cannot clash with TensorFlow's own."""
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="specs.proto", syntax="proto3")
    for name, members in _ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, member in enumerate(members):
            enum.value.add(name=member, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, spelling) in fields.items():
            field = message.field.add(name=field_name, number=number)
            kind = spelling.removeprefix("*")
            field.label = field.LABEL_OPTIONAL if kind == spelling else field.LABEL_REPEATED
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_ENUM if kind in _ENUMS else field.TYPE_MESSAGE
                field.type_name = f".{kind}"
    root = file.message_type[0]
    root.oneof_decl.add(name="kind")
    for field in root.field:
        field.oneof_index = 0
    return message_factory.GetMessages([file])[root.name]
