"""Finds the Python functions and the secrets that `headrace.toml` names."""

import importlib
import os
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from headrace.config import Config
from headrace.errors import HeadraceError
from headrace.redaction import protect, redact
from headrace_agent.tools.definition import Tool
from headrace_agent.tools.functions import function_tool
from headrace_agent.tools.workspaces import Workspaces


def named_secret(name: str, user: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise HeadraceError(f"{user} needs {name}; set it in the environment or in .env")
    protect(value)
    return value


def load_tool(reference: str, config: Config, workspaces: Workspaces) -> Tool:
    """`reference` is `file.py:function` or `package.module:function`."""
    where = f"{config.file}: tools.python: {reference}"
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise HeadraceError(f"{where}: write it as file.py:function or package.module:function")
    try:
        if source.endswith(".py"):
            file = config.folder / Path(source).expanduser()
            workspaces.keep_out(file, "a tool's code")
            module = _import_file(file.resolve())
        else:
            _search_also(config.folder)
            module = importlib.import_module(source)
            if module.__file__:
                workspaces.keep_out(Path(module.__file__), "a tool's code")
    except HeadraceError:
        raise
    except (Exception, SystemExit) as error:
        raise HeadraceError(redact(f"{where}: {type(error).__name__}: {error}")) from None
    if not callable(function := getattr(module, name, None)):
        raise HeadraceError(f"{where}: {source} has no function {name}")
    return function_tool(function)


def _import_file(file: Path) -> ModuleType:
    # Keyed by path, so that a file called `email.py` neither hides nor is hidden by another module.
    key = "headrace_tool:" + str(file).replace(".", ":")
    if key not in sys.modules:
        spec = spec_from_file_location(key, file)
        assert spec and spec.loader, "every .py file has a loader"
        _search_also(file.parent)
        # Dataclasses and pydantic look the module up while it runs.
        sys.modules[key] = module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[key])
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]


def _search_also(folder: Path) -> None:
    """Let a tool import the files beside it, after everything that is installed."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
