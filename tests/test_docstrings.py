"""The API reference is made from docstrings, so they must be there, whole and true."""

import ast
import doctest
import inspect
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import pytest

import unbraid

SOURCE = Path(unbraid.__file__).parent
PACKAGES = (unbraid, unbraid.losses, unbraid.methods, unbraid.metrics)
PUBLIC = {
    name: thing
    for package in PACKAGES
    for name in package.__all__
    if inspect.isfunction(thing := getattr(package, name))
    or (inspect.isclass(thing) and thing.__module__.startswith("unbraid"))
}
WITH_EXAMPLES = ["Disentangler", "load", "audit", "compare", "Method", "mig", "dci", "gmig"]
WITH_EXAMPLES += unbraid.losses.__all__


def parameters(thing):
    if hasattr(thing, "model_fields"):
        return list(thing.model_fields)
    if is_dataclass(thing):
        return [field.name for field in fields(thing) if field.name[0] != "_"]
    if inspect.isclass(thing) and "__init__" not in vars(thing):
        return list(getattr(thing, "_fields", ()))
    return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def unexplained(thing):
    """A method's settings may be explained by a public class that it inherits from."""
    owners = [base for base in getattr(thing, "__mro__", ()) if base in PUBLIC.values()] or [thing]
    text = "\n".join(inspect.getdoc(owner) or "" for owner in owners)
    return [name for name in parameters(thing) if not re.search(rf"(?m)^ +{name}: |`{name}`", text)]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_explained(name):
    thing = PUBLIC[name]
    assert thing.__doc__ and unexplained(thing) == []
    method = unbraid.methods.Method
    if inspect.isclass(thing) and (thing is method or not issubclass(thing, method)):
        own = {key: part for key, part in vars(thing).items() if inspect.isfunction(part)}
        assert [key for key in own if key[0] != "_" and unexplained(own[key])] == []


def test_a_parameter_left_out_is_noticed():
    def scaled(x, factor):
        """Multiplies `x`."""

    assert unexplained(scaled) == ["factor"]


@pytest.mark.parametrize("name", [name for name in PUBLIC if ">>>" in PUBLIC[name].__doc__])
def test_an_example_gives_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        PUBLIC[name].__doc__, {"__name__": "example"}, name, None, 0
    )
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_main_names_have_examples():
    assert [name for name in WITH_EXAMPLES if ">>>" not in PUBLIC[name].__doc__] == []


def test_every_name_without_an_underscore_has_a_docstring():
    """An override may rely on the docstring of what it overrides."""
    lacking = []
    for file in set(SOURCE.rglob("*.py")) - {SOURCE / "__main__.py"}:
        path = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
        module = import_module(path.removesuffix(".__init__"))
        for node in named(ast.parse(file.read_bytes())):
            lacking += [node.name] * (not ast.get_docstring(node))
            for member in named(node) if isinstance(node, ast.ClassDef) else ():
                bases = getattr(module, node.name).__mro__[1:]
                if not ast.get_docstring(member) and not any(member.name in vars(b) for b in bases):
                    lacking.append(f"{node.name}.{member.name}")
    assert lacking == []


def named(node):
    definitions = (n for n in node.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
    return [definition for definition in definitions if definition.name[0] != "_"]
