"""Avro schemas, derived from the pydantic models."""

import inspect
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from headrace.events.envelope import Event, Payload

Schema = dict[str, Any]

NAMESPACE = "headrace.events"

_PRIMITIVES = {NoneType: "null", bool: "boolean", int: "long", float: "double", str: "string", bytes: "bytes"}


def schema_of(payload: type[Payload]) -> Schema:
    """The envelope, with `payload` as its body."""
    fields = _fields(Event, set(), {"payload": payload})
    for field in fields:
        if field["name"] == "time":
            field["type"] = {"type": "long", "logicalType": "timestamp-millis"}
    return {
        "type": "record",
        "name": f"{payload.__name__}Event",
        "namespace": NAMESPACE,
        "doc": inspect.getdoc(payload),
        "fields": [{"name": "type", "type": "string"}, *fields],
    }


def _fields(model: type[BaseModel], defined: set[type], replaced: dict[str, type]) -> list[Schema]:
    fields = []
    for name, declared in model.model_fields.items():
        field = {"name": name, "type": _avro_type(replaced.get(name, declared.annotation), defined)}
        if not declared.is_required():
            field["default"] = to_jsonable_python(declared.default)
        fields.append(field)
    return fields


def _avro_type(annotation: Any, defined: set[type]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _PRIMITIVES:
        return _PRIMITIVES[annotation]
    if origin is Literal:
        return "string"  # a new enum symbol would break older readers
    if origin is tuple:
        return {"type": "array", "items": _avro_type(arguments[0], defined)}
    if origin in (UnionType, Union) and arguments[1:] == (NoneType,):
        return ["null", _avro_type(arguments[0], defined)]
    if annotation in defined:
        return annotation.__name__
    if origin is None and issubclass(annotation, BaseModel):
        defined.add(annotation)
        return {"type": "record", "name": annotation.__name__, "fields": _fields(annotation, defined, {})}
    raise TypeError(f"no Avro type for {annotation}")
