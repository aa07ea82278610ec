"""Writes docs/events.md from the event models and their docstrings. `make schemas` runs it."""

import ast
import inspect
import json
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from headrace.events import PAYLOADS, Payload
from headrace.events.envelope import Value
from headrace.events.inputs import Input

PAGE = Path(__file__).parents[1] / "docs" / "events.md"

SECTIONS = {
    "inputs": "Inputs",
    "steps": "Steps",
    "context": "Context",
    "approvals": "Approvals and questions",
    "delivery": "Delivery",
    "between": "Between sessions",
    "schedules": "Schedules",
    "guards": "Guards",
    "memory": "Memory",
    "late_context": "Late context",
    "deployed": "Deployed code",
    "copies": "Forks and imports",
    "access": "Access",
    "plumbing": "The log's own records",
    "envelope": "Your own types",
}
"""The modules of `headrace.events`, in the page's order."""

INTRODUCTION = """\
# Events

<!-- `make schemas` writes this page from the models in src/headrace/events/. Edit those instead. -->

Every type of event, with the fields of its `payload`. [The protocol](protocol.md#framing) has the envelope
around them, and [the API](api.md#append-post-streamspath) says which ones you may append. A field without a
default is required. Times are milliseconds since 1970, and JSON holds bytes as base64."""

_PRIMITIVES = {
    NoneType: "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    bytes: "bytes",
}


def reference() -> str:
    sections: dict[str, list[type[Payload]]] = {module: [] for module in SECTIONS}
    for payload in PAYLOADS.values():
        sections[payload.__module__.rpartition(".")[2]].append(payload)
    blocks = [INTRODUCTION, _contents(sections)]
    for module, payloads in sections.items():
        blocks.append(f"## {SECTIONS[module]}")
        if module != "envelope":
            blocks.append(_prose(import_module(f"headrace.events.{module}").__doc__))
        for payload in payloads:
            blocks += [f"### `{payload.TYPE}`", _description(payload), _table(payload)]
    blocks += ["## Records", "What the fields above hold, where that has fields of its own."]
    records = {record.__name__: record for payload in PAYLOADS.values() for record in _records_in(payload)}
    for name, record in sorted(records.items()):
        blocks += [f"### {name}", _description(record), _table(record)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _contents(sections: dict[str, list[type[Payload]]]) -> str:
    rows = ["| About | Types |", "|---|---|"]
    for module, payloads in sections.items():
        links = (f"[`{payload.TYPE}`](#{payload.TYPE.replace('.', '')})" for payload in payloads)
        rows.append(f"| {SECTIONS[module]} | {', '.join(links)} |")
    return "\n".join(rows)


def _description(model: type[BaseModel]) -> str:
    return " ".join(_prose(base.__doc__) for base in _lineage(model) if base.__doc__)


def _table(model: type[BaseModel]) -> str:
    notes = {name: note for base in _lineage(model) for name, note in _field_notes(base)}
    rows = [
        f"| `{name}` | {_type(field.annotation)} | {_default(field)} | {notes.get(name, '')} |"
        for name, field in model.model_fields.items()
    ]
    return "\n".join(["| Field | Type | Default | Notes |", "|---|---|---|---|", *rows]) if rows else ""


def _lineage(model: type[BaseModel]) -> list[type]:
    """The model, and those of its bases that say something about it in particular."""
    return [base for base in model.__mro__ if base not in Input.__mro__]


def _field_notes(model: type) -> Iterator[tuple[str, str]]:
    """Python keeps no string that follows a field, so they are read from the source."""
    [definition] = ast.parse(inspect.getsource(model)).body
    assert isinstance(definition, ast.ClassDef)
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(note))):
                yield name, _prose(note)


def _records_in(annotation: Any) -> Iterator[type[Value]]:
    parts = get_args(annotation)
    if inspect.isclass(annotation) and issubclass(annotation, Value):
        parts = tuple(field.annotation for field in annotation.model_fields.values())
        if not issubclass(annotation, Payload):
            yield annotation
    for part in parts:
        yield from _records_in(part)


def _type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    if origin is tuple:
        return f"list of {_type(arguments[0])}"
    if origin:
        return " or ".join(map(_type, arguments))
    return _PRIMITIVES.get(annotation) or f"[{annotation.__name__}](#{annotation.__name__.lower()})"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return ""
    return "`{}`" if isinstance(field.default, Value) else f"`{json.dumps(field.default)}`"


def _prose(docstring: str | None) -> str:
    return " ".join((docstring or "").split())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
