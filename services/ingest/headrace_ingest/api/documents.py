"""JSON and YAML from callers, within limits."""

from typing import Any

import yaml
from pydantic_core import from_json, to_json

MAX_DEPTH = 64
MAX_YAML_NODES = 20_000

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def parse_json(text: str) -> Any:
    """Raises ValueError."""
    document = from_json(text, allow_inf_nan=False)
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return document
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(_TOO_DEEP)


def parse_yaml(text: str) -> Any:
    """What the same document would be in JSON. Raises ValueError."""
    try:
        _check_shape(text)
        return parse_json(to_json(yaml.load(text, yaml.CSafeLoader)).decode())
    except (
        yaml.YAMLError,
        TypeError,
        KeyError,
        AttributeError,
    ) as error:  # the last three: bad explicit tags
        raise ValueError(" ".join(str(error).split())) from None


def as_yaml(json: bytes) -> str:
    return yaml.dump(from_json(json), Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)


def _check_shape(text: str) -> None:
    """Before loading, which would overflow the C stack on deep nesting and expand aliases without end."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.CSafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if count > MAX_YAML_NODES:
            raise ValueError(f"it has more than {MAX_YAML_NODES:,} nodes; send it as JSON")
        if isinstance(event, yaml.AliasEvent):
            raise ValueError("aliases are not supported")
