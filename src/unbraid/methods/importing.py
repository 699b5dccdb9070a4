"""Methods from a Python file that the user names. A path that a run holds is never run."""

import hashlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from unbraid.core.errors import UnbraidError, suggestion
from unbraid.methods.base import Method, is_built_in
from unbraid.methods.registry import register

# The file that a study's workers must import for each method.
SOURCES: dict[type[Method], str] = {}


def import_methods(file: str | Path) -> dict[str, type[Method]]:
    """Runs the file, and registers the named methods in it. Gives all, by their class names."""
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise UnbraidError(f"There is no file {file}. Give the path of a .py file with a method.")
    name = f"_imported_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.parent))  # as for a script, so that it finds the files beside it
    try:  # not by importlib, whose cached bytecode misses an edit within the second
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:  # the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {f.lineno}" for f in frames if f.filename == str(path)][-1:])
        reason = f"{type(error).__name__}: {error}".splitlines()[0].removeprefix("UnbraidError: ")
        raise UnbraidError(f"Cannot import {file}{line}. {reason}") from error
    finally:
        sys.path.remove(str(path.parent))
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    methods = {k: v for k, v in classes.items() if issubclass(v, Method) and not is_built_in(v)}
    SOURCES.update({register(m): str(path) for m in methods.values() if "name" in vars(m)})
    return methods


def resolved(written: str) -> str:
    """Turns "file.py:Class:key=value" into "name:key=value". Anything else stays as it is."""
    if not (found := re.fullmatch(r"([^=]+?\.py)(?::(\w+))?(:.*)?", written)):
        return written
    file, wanted, rest = found.groups("")
    if wanted not in (methods := import_methods(file)):
        hint = suggestion(wanted, methods) if methods else "It defines no subclass of Method."
        raise UnbraidError(f"{written} names no method. Write {file}:ClassName. {hint}")
    return register(methods[wanted]).name + rest
