"""One file, one measure. It is found by its name, and described by its docstring's first line.

A file defines `measure(stage)`, which yields figures. One that peers take part in defines
`compare(stage, kind)`, which is called for each system in turn.
"""

import importlib
import pkgutil
from types import ModuleType


def all_measures() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}") for name in names}
