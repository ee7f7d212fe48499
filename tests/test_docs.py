"""All code in the README and the manual runs."""

import doctest
import importlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(?:python|pycon)\n(.*?)^```$", text, re.M | re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if code_blocks(p)], ids=lambda p: p.name
)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "manual"}
    runner = doctest.DocTestRunner(
        optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    for block in code_blocks(page):
        if block.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(block, {}, page.name, None, 0)
            session.globs = names
            assert not runner.run(session, clear_globs=False).failed
        else:
            exec(compile(block, page.name, "exec"), names)


@pytest.mark.parametrize(
    "script", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda p: p.name
)
def test_example_writes_its_result(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert [path.stem for path in tmp_path.iterdir()] == [script.stem]


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(r"\w+", (ROOT / "docs/api.rst").read_text(encoding="utf-8"))
    )
    for path in (ROOT / "credal_sklearn").glob("[a-z]*"):
        if path.is_dir() or path.suffix == ".py":
            module = importlib.import_module(f"credal_sklearn.{path.stem}")
            assert set(module.__all__) <= listed
