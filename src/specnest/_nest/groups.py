"""The groups and tables of h5py, Zarr and Arrow as mappings. None of the three is imported."""

import sys
from typing import Any

_LIBRARIES = ("h5py", "zarr", "pyarrow")


def is_of_storage_library(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in _LIBRARIES


def is_instance(obj: object, library: str, *classes: str) -> bool:
    """`isinstance` for the classes of a library that may not have been imported."""
    module = sys.modules.get(library)
    for name in classes:  # noqa: SIM110, since `any` takes three times as long
        if isinstance(obj, getattr(module, name, ())):
            return True
    return False


def members_of(obj: Any) -> dict[str, Any] | None:
    """The children of a group, a table or a column of structs; `None` for anything else."""
    if is_instance(obj, "h5py", "Group") or is_instance(obj, "zarr", "Group"):
        return {name: obj[name] for name in sorted(obj.keys())}
    if is_instance(obj, "pyarrow", "Table", "RecordBatch"):
        return _by_name(obj.schema.names, obj.columns)
    is_column = is_instance(obj, "pyarrow", "Array", "ChunkedArray")
    if is_column and is_instance(obj.type, "pyarrow", "StructType"):
        return _by_name([field.name for field in obj.type], obj.flatten())
    return None


def _by_name(names: list[str], columns: list[Any]) -> dict[str, Any]:
    if len(set(names)) < len(names):
        raise ValueError("two columns of the table have the same name")
    return dict(zip(names, columns, strict=True))
