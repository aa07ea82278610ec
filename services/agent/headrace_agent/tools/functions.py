"""Turns a typed Python function into a tool."""

import inspect
import re
import typing
from collections.abc import Callable
from typing import Annotated, Any

import pydantic_core
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from headrace.errors import HeadraceError, explain
from headrace.tools import ToolContext, ToolError, options_of
from headrace_agent.threads import in_thread
from headrace_agent.tools.definition import MAX_NAME_CHARS, NAME_PATTERN, Tool, ToolResult
from headrace_agent.tools.schemas import portable_schema

# Parameters are stored under other names, since pydantic reserves some, such as `schema` and `_id`.
_FIELD_PREFIX = "argument_"


def function_tool(function: Callable[..., Any]) -> Tool:
    """The function may return text, a `ToolResult`, None, or anything that pydantic can write as JSON."""
    name = getattr(function, "__name__", "")
    if not re.fullmatch(NAME_PATTERN, name):
        raise HeadraceError(f"tool {name!r}: use a name of up to {MAX_NAME_CHARS} ASCII letters, digits or _")
    try:
        model, injected = _parameters_of(function)
        parameters = portable_schema(model.model_json_schema())
    except (NameError, TypeError, PydanticUserError) as error:
        raise HeadraceError(f"tool {name}: {str(error).splitlines()[0]}") from None
    names = {field: field.removeprefix(_FIELD_PREFIX) for field in model.model_fields}
    optional = {
        names[field]
        for field, about in model.model_fields.items()
        if not about.is_required() and type(None) not in typing.get_args(about.annotation)
    }
    usage = f"{name}({', '.join(names.values())})"
    is_async = inspect.iscoroutinefunction(function)

    async def call(arguments: dict[str, Any], context: ToolContext) -> ToolResult:
        # Models often send null for an argument that they mean to leave out.
        given = {key: value for key, value in arguments.items() if value is not None or key not in optional}
        try:
            checked = vars(model.model_validate(given))
        except ValidationError as error:
            raise ToolError(f"Invalid arguments for {usage}: {explain(error)}") from None
        values = {names[field]: value for field, value in checked.items()} | dict.fromkeys(injected, context)
        value = function(**values) if is_async else await in_thread(function, **values)
        # A plain decorator around an async function makes it look synchronous.
        return _as_result(await value if inspect.isawaitable(value) else value)

    options = options_of(function)
    return Tool(
        name=name,
        description=inspect.getdoc(function) or name.replace("_", " "),
        parameters=parameters,
        call=call,
        read_only=options.read_only,
        rerunnable=options.rerunnable,
        secrets=options.secrets,
        timeout_seconds=options.timeout_seconds,
    )


def _parameters_of(function: Callable[..., Any]) -> tuple[type[BaseModel], list[str]]:
    """A model of the parameters that the caller gives, and the names of those that get the context."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("return the result instead of yielding it")
    hints = typing.get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    injected = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter} can't be passed by name")
        if name not in hints:
            raise TypeError(f"give the parameter {name} a type")
        if hints[name] in (ToolContext, ToolContext | None):
            injected.append(name)
        else:
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[_FIELD_PREFIX + name] = (Annotated[hints[name], Field(alias=name)], default)
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields), injected


def _as_result(value: Any) -> ToolResult:
    match value:
        case str():
            return ToolResult(value)
        case ToolResult():
            return value
        case None:
            return ToolResult("Done.")
        case bytes():
            return ToolResult(value.decode(errors="replace"))
    try:
        return ToolResult(pydantic_core.to_json(value, fallback=str).decode())
    except pydantic_core.PydanticSerializationError:
        # The tool has done its work, so an awkward value must not look like a failure.
        return ToolResult(repr(value))
