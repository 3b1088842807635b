"""From a user's file or an installed package to plugin classes."""

import inspect
import re
import sys
from collections.abc import Iterator
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec import json

from scheduler.custom.checks import checked
from scheduler.custom.node_plugin import NodePlugin
from scheduler.custom.per_node import per_node
from scheduler.framework.faults import described, line_in
from scheduler.framework.plugin import Plugin, PluginArgs
from scheduler.framework.profile import POINTS
from scheduler.model.errors import InputError, did_you_mean

MAX_BYTES = 2**20  # what a ConfigMap can hold

_PLUGIN_METHODS = {*POINTS.values(), "pre_filter", "unreserve", "normalize_score"} - {"select"}


def adopt(given: type, name: str = "") -> type[Plugin[Any]]:
    """A user's class of either kind, ready for a profile."""
    name, file = name or given.__name__, getattr(sys.modules.get(given.__module__), "__file__", None) or ""
    try:
        if not issubclass(given, NodePlugin | Plugin):
            raise InputError("must be a subclass of NodePlugin or Plugin")
        if not (isinstance(given.Args, type) and issubclass(given.Args, PluginArgs)):
            raise InputError("Args must be a subclass of PluginArgs")
        try:
            json.schema(given.Args)
        except (TypeError, NameError) as error:
            raise InputError(f"Args may hold only what YAML can: {str(error).partition('.')[0]}") from None
        notes = [f"plugin {name}: {note}" for note in _misspellings(given)]
        return checked(per_node(given) if issubclass(given, NodePlugin) else given, name, file, notes)
    except InputError as error:
        raise InputError(f"plugin {name}: {error}") from None


def _misspellings(given: type) -> Iterator[str]:
    """Raises for a member of the other kind of plugin, since a rule would silently not apply."""
    base = NodePlugin if issubclass(given, NodePlugin) else Plugin
    own = {name for each in given.__mro__ if each not in base.__mro__ for name in vars(each) if name[0] != "_"}
    if base is Plugin and "better" in own:
        raise InputError("better is for a NodePlugin; a Plugin scales its scores in normalize_score")
    for name in sorted(own.difference(dir(base))):
        if base is NodePlugin and name in _PLUGIN_METHODS:
            raise InputError(f"a NodePlugin has no {name}; that needs a subclass of Plugin")
        unused = [each for each in dir(base) if each not in own]
        if hint := did_you_mean(re.sub("^refresh_(interval|period|every).*", "refresh_seconds", name), unused, 0.85):
            yield f"berth does not use {name}{hint}"


def from_entry_point(entry_point: EntryPoint) -> type[Plugin[Any]]:
    try:
        given = entry_point.load()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"plugin {entry_point.name}: cannot load {entry_point.value}: {described(error, '')}"
        ) from None
    return adopt(given if isinstance(given, type) else type(given), entry_point.name)


def from_file(path: Path) -> list[type[Plugin[Any]]]:
    """The plugins that the file defines. A class that extends no point is taken for a base of others."""
    module = _run(path)
    plugins = []
    for given in dict.fromkeys(each for each in vars(module).values() if isinstance(each, type)):
        if given.__module__ == module.__name__ and issubclass(given, NodePlugin | Plugin):
            try:
                plugin = adopt(given)
            except InputError as error:
                raise InputError(f"{path}:{_line_of(given)}: {error}") from None
            if any(map(plugin.extends, POINTS.values())):
                plugins.append(plugin)
    return plugins


def _line_of(given: type) -> int:
    try:
        return inspect.getsourcelines(given)[1]
    except OSError:  # it was made by a call
        return 1


def _run(path: Path) -> ModuleType:
    # Not under the file's own name, which may be one such as `random`.
    module = ModuleType(f"berth_plugin_{len(sys.modules)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        with path.open("rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None
    if len(source) > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
    if b"\0" in source:
        raise InputError(f"{path}:1: not UTF-8 text; save the file as UTF-8")
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{error.filename}:{error.lineno or 1}: {type(error).__name__}: {error.msg}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}:{line_in(error, str(path)) or 1}: {described(error, '')}") from None
    return module
