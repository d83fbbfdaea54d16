"""The specs in other projects' JSON files, which are told apart by their content."""

from typing import Any

from specnest._io.features import lerobot, minari, tfds
from specnest._io.features.fields import Field

_READERS = (
    (tfds.is_features, tfds.read_features),
    (lerobot.is_policy, lerobot.read_policy),
    (lerobot.is_info, lerobot.read_info),
    (minari.is_metadata, minari.read_metadata),  # last, since others have an "action_space" too
)


def read_features(document: object) -> Any:
    """The nest of specs in a parsed JSON file, or `None` if the file is of no kind that we know."""
    if isinstance(document, dict):
        for recognises, read in _READERS:
            if recognises(document):
                return read(Field(document))
    return None
