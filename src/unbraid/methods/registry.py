"""Methods by name."""

from importlib.metadata import entry_points
from typing import TypeVar

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.methods.base import Method

METHODS: dict[str, type[Method]] = {}
_M = TypeVar("_M", bound=type[Method])


def register(method: _M) -> _M:
    """Makes a method known by its name. It also works as a class decorator."""
    if not (isinstance(method, type) and issubclass(method, Method) and "name" in vars(method)):
        raise UnbraidError(
            "Register a subclass of unbraid.methods.Method that has a `name` of its own."
        )
    known = METHODS.get(method.name, method)
    # Running a notebook's cell again makes a new class with the same address.
    if (known.__module__, known.__qualname__) != (method.__module__, method.__qualname__):
        raise UnbraidError(
            f"The name {method.name!r} is taken by {known.__name__}. Choose another."
        )
    METHODS[method.name] = method
    return method


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        for plugin in entry_points(group="unbraid.methods", name=name):
            register(plugin.load())
    if name not in METHODS:
        raise UnbraidError(
            f"There is no method {name!r}. {suggestion(name, METHODS)} A method of your own must "
            "be passed to unbraid.register first."
        )
    return METHODS[name]
