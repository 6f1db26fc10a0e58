"""Each module here wires one feature into the app, through its `install(app)`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

# Their order is that of the commands in /help, of the tools in a request, and of the hooks.
FEATURES = (
    "basics",
    "knowledge",
    "catalogue",
    "recall",
    "providers",
    "compression",
    "review",
    "secret_sweep",
    "tools",
    "approvals",
    "jobs",
    "subagents",
    "outcomes",
    "trials",
    "curator",
    "installing",
    "email",
    "web",
    "retention",
    "cluster",
)


def installers() -> list[Callable[[Any], object]]:
    return [import_module(f"{__name__}.{name}").install for name in FEATURES]
