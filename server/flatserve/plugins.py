"""Imports the modules that register ops of a user's own."""

import importlib
import sys
import traceback
from collections.abc import Iterable

from flatgraph import Error


def load_plugins(modules: Iterable[str]) -> None:
    for module in modules:
        if "" not in sys.path:
            sys.path.append("")  # last, so that a file in the working folder hides no package
        try:
            importlib.import_module(module.removesuffix(".py"))
        except Exception as error:
            raise Error(f"cannot load the plugin {module}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """With the line of the plugin that failed, in place of a traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f" ({f.filename}, line {f.lineno})" for f in frames if f.name == "<module>"]
    return f"{type(error).__name__}: {error}{places[0]}" if places else str(error)
