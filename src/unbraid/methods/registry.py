"""Methods by name."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.methods.base import Method, is_built_in
from unbraid.methods.linear import Linear

METHODS: dict[str, type[Method]] = {}  # those that were registered
# Classes that were passed as objects. Unlike a registered one, each yields to the next so named.
_LAST_USED = WeakValueDictionary[str, type[Method]]()
_M = TypeVar("_M", bound=type[Method])


def all_methods() -> dict[str, type[Method]]:
    """Gives the built-in methods and the registered ones, by name. It imports PyTorch."""
    built_in = import_module("unbraid.methods.built_in").BUILT_IN_METHODS
    return {Linear.name: Linear} | built_in | METHODS


def register(method: _M) -> _M:
    """Makes a method known by its name in this process. It also works as a class decorator.

    Args:
        method: a subclass of `Method`, with a `name` that no other method has.

    Returns:
        The same class.
    """
    METHODS[_checked(method).name] = method
    return method


@contextmanager
def registered(methods: Iterable[type[Method]]) -> Iterator[None]:
    """Registers the methods for the block, and forgets whatever else is registered within it."""
    before = dict(METHODS)
    try:
        for method in methods:
            register(method)
        yield
    finally:
        METHODS.clear()
        METHODS.update(before)


def _checked(method: type[Method]) -> type[Method]:
    if not (isinstance(method, type) and issubclass(method, Method) and "name" in vars(method)):
        raise UnbraidError(
            "A method is a subclass of unbraid.methods.Method with a name of its own. Add a line "
            'such as name = "my-method", with no annotation.'
        )
    known = all_methods().get(method.name, method)
    if _address(known) != _address(method):
        raise UnbraidError(f"The name {known.name!r} is taken by {known.__name__}. Choose another.")
    code_digest(method)  # now, since its files may be edited while it trains
    return method


def _address(method: type[Method]) -> tuple[str, str]:
    """Gives a class's file and name, which stay when a notebook's cell or a file is run again."""
    file = getattr(sys.modules.get(method.__module__), "__file__", None)
    return os.path.realpath(file) if file else method.__module__, method.__qualname__


@cache
def code_digest(method: type[Method]) -> str | None:
    """Hashes the modules or packages that define an outside method, where they are files."""
    outside = (b for b in method.__mro__ if issubclass(b, Method) and not is_built_in(b))
    files: list[Path] = []
    for name in sorted({base.__module__.partition(".")[0] for base in outside}):
        module = sys.modules.get(name)
        folders = getattr(module, "__path__", ())
        files += sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
        files += [Path(getattr(module, "__file__", None) or "")]
    contents = [file.read_bytes() for file in files if file.is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16] if contents else None


def method_named(name: str | type[Method]) -> type[Method]:
    """Finds a registered method, an installed plug-in, or a class so named that is defined here."""
    if name in (Linear, Linear.name):  # which must not wait for the others
        return Linear
    if isinstance(name, type):
        _LAST_USED[_checked(name).name] = name
        return name
    if (name := str(name)) in (known := all_methods()):
        return known[name]
    for plugin in entry_points(group="unbraid.methods", name=name):
        return register(plugin.load())
    defined = {_address(m): m for m in _descendants(Method) if vars(m).get("name") == name}
    if len(defined) > 1 and name in _LAST_USED:
        return _LAST_USED[name]
    if len(defined) > 1:
        raise UnbraidError(f"Several classes are named {name!r}. Pass one to unbraid.register.")
    if not defined:
        raise UnbraidError(
            f"There is no method {name!r}. {suggestion(name, known)} For a method of your own, "
            "write unbraid --import FILE.py before the command, or call unbraid.register."
        )
    return _checked(*defined.values())


def _descendants(base: type[Method]) -> list[type[Method]]:
    return [below for child in base.__subclasses__() for below in (child, *_descendants(child))]
