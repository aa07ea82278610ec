"""Reduces a JSON schema to the part that OpenAI, Anthropic and Google all accept.

The result only guides the model. Arguments are checked against the original.
"""

import json
from typing import Any

# References can multiply, so a small schema could expand without end.
MAX_NODES = 2_000
MAX_DEPTH = 24

_COPIED = ("description", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "pattern")
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}

Schema = dict[str, Any]


def portable_schema(schema: Schema) -> Schema:
    reduced = _Reducer(schema).reduce(schema, ("#",))
    # Providers refuse anything but a plain object at the top.
    properties = reduced.get("properties", {})
    for choice in reduced.get("anyOf", ()):
        properties = choice.get("properties", {}) | properties
    required = {"required": reduced["required"]} if "required" in reduced else {}
    return {"type": "object", "properties": properties, **required}


class _Reducer:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes_left = MAX_NODES

    def reduce(self, node: Any, trail: tuple[str, ...]) -> Schema:
        """`trail` has an entry for each level above, which is its reference if it had one."""
        self._nodes_left -= 1
        if not isinstance(node, dict):
            return {"type": "string"}
        reference = node.get("$ref", "")
        if self._nodes_left < 0 or len(trail) > MAX_DEPTH or (reference and reference in trail):
            return {"type": "object"}
        trail = (*trail, reference)
        if reference:
            return self.reduce(self._target(reference) | _without(node, "$ref"), trail)
        if "allOf" in node:
            parts = [self.reduce(part, trail) for part in node["allOf"]]
            return self.reduce(_merged([*parts, _without(node, "allOf")]), trail)

        reduced = self._choices(node, trail) or self._single(node, trail)
        reduced |= {key: node[key] for key in _COPIED if key in node}
        if node.get("default") is not None:
            reduced["default"] = node["default"]
        # Google takes enums of strings only, and few formats.
        values = _values(node)
        if values and all(isinstance(value, str) for value in values):
            reduced["enum"] = values
        elif values:
            _describe(reduced, f"One of {json.dumps(values)}.")
        if "format" in node:
            _describe(reduced, f"Format: {node['format']}.")
        return reduced

    def _choices(self, node: Schema, trail: tuple[str, ...]) -> Schema | None:
        choices = node.get("anyOf") or node.get("oneOf") or []
        if isinstance(node.get("type"), list):
            shape = _without(_without(node, "description"), "default")
            choices = [shape | {"type": kind} for kind in node["type"]]
        elif "properties" in node:
            return None
        kept = [self.reduce(c, trail) for c in choices if isinstance(c, dict) and c.get("type") != "null"]
        kept = list({json.dumps(choice): choice for choice in kept}.values())
        return {"anyOf": kept} if len(kept) > 1 else next(iter(kept), None)

    def _single(self, node: Schema, trail: tuple[str, ...]) -> Schema:
        kind = node.get("type")
        if kind == "array" or "items" in node:
            items = node.get("items") or {"anyOf": node.get("prefixItems", [])}
            return {"type": "array", "items": self.reduce(items, trail)}
        if kind == "object" or "properties" in node:
            reduced: Schema = {"type": "object"}
            if properties := node.get("properties"):
                reduced["properties"] = {name: self.reduce(part, trail) for name, part in properties.items()}
                if required := [name for name in node.get("required", ()) if name in properties]:
                    reduced["required"] = required
            return reduced
        if kind not in _JSON_TYPES.values():
            kind = _JSON_TYPES.get(type(next(iter(_values(node)), "")), "string")
        return {"type": kind}

    def _target(self, reference: str) -> Schema:
        node: Any = self._root
        for step in reference.removeprefix("#/").split("/"):
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {"type": "object"}


def _values(node: Schema) -> list[Any]:
    values = [node["const"]] if "const" in node else node.get("enum", ())
    return [value for value in values if value is not None]


def _without(node: Schema, key: str) -> Schema:
    return {name: value for name, value in node.items() if name != key}


def _merged(parts: list[Schema]) -> Schema:
    merged = {key: value for part in parts for key, value in part.items()}
    if "properties" in merged:
        merged["properties"] = {k: v for part in parts for k, v in part.get("properties", {}).items()}
        merged["required"] = list(dict.fromkeys(name for part in parts for name in part.get("required", ())))
    return merged


def _describe(node: Schema, sentence: str) -> None:
    node["description"] = f"{node.get('description', '')} {sentence}".strip()
