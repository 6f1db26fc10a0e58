"""Each module here wires one feature into the app, through its `install(app)`."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import Any


def installers() -> list[Callable[[Any], object]]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [import_module(f"{__name__}.{name}").install for name in names]
