"""The reference is complete, by numpydoc's validation."""

import importlib
import inspect
import pkgutil

import pytest
from numpydoc.validate import validate

import credal_sklearn

# A summary may stand alone, and starts on the line of the quotes.
IGNORED = {"ES01", "GL01", "GL02"}
# A method relies on its class's See Also and Examples.
IGNORED_IN_MEMBERS = IGNORED | {"SA01", "EX01"}


def public_objects():
    """The dotted name of each public function and class, with its members'."""
    yield pytest.param("credal_sklearn.unwrap", [], id="unwrap")
    for _, package, _ in pkgutil.iter_modules(credal_sklearn.__path__):
        if not package.startswith("_"):
            module = importlib.import_module(f"credal_sklearn.{package}")
            for name in module.__all__:
                members = [*own_members(getattr(module, name))]
                yield pytest.param(f"{module.__name__}.{name}", members, id=name)


def own_members(thing):
    for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else []:
        module = getattr(getattr(member, "fget", member), "__module__", None) or ""
        is_ours = module.startswith("credal_sklearn")
        # An override with no docstring shows that of its base, which is checked there.
        inherits_docstring = member.__doc__ is None and inspect.getdoc(member)
        if is_ours and not (name.startswith(("_", "set_")) or inherits_docstring):
            yield name


@pytest.mark.parametrize(("name", "members"), [*public_objects()])
def test_docstring(name, members):
    ignored = {name: IGNORED} | {f"{name}.{m}": IGNORED_IN_MEMBERS for m in members}
    errors = [
        f"{path}: {message}"
        for path, codes in ignored.items()
        for code, message in validate(path)["errors"]
        if code not in codes
    ]
    assert not errors
