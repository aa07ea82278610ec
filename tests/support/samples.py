"""An event of any type, with every field filled in."""

from types import NoneType
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from headrace.events import PAYLOADS, Event

SAMPLES = {str: "12", bytes: b"\xff\0", int: 7, float: 0.5, bool: True}


def sample(annotation):
    arguments = [argument for argument in get_args(annotation) if argument is not NoneType]
    if get_origin(annotation) is Literal:
        return arguments[-1]
    if get_origin(annotation) is tuple:
        return (sample(arguments[0]),)
    if arguments:
        return sample(arguments[0])
    if issubclass(annotation, BaseModel):
        fields = {name: sample(field.annotation) for name, field in annotation.model_fields.items()}
        return annotation(**fields | ({"path": "/12"} if "path" in fields else {}))
    return SAMPLES[annotation]


def sample_event(event_type):
    return Event(
        path="/é", offset=3, time=1000, cause=2, provenance="owner", payload=sample(PAYLOADS[event_type])
    )
