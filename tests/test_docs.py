"""All code in the README and the manual runs, and gives the output that is shown."""

import importlib
import re

import pytest

from tests.manual import PAGES, ROOT, SCRIPTS, WRITTEN_UNDER, run_page, run_script
from tests.versions import MINOR

ADVICE = "If the new output is right, run python -m tests.manual."


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = run_page(page)
    if MINOR == WRITTEN_UNDER:
        assert text == page.read_text(encoding="utf-8"), ADVICE


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_script(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run_script(script)
    assert [path.stem for path in tmp_path.iterdir()] == [script.stem]
    if output and MINOR == WRITTEN_UNDER:
        assert output == script.with_suffix(".txt").read_text(encoding="utf-8"), ADVICE


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(r"\w+", (ROOT / "docs/api.rst").read_text(encoding="utf-8"))
    )
    for path in (ROOT / "credal_sklearn").glob("[a-z]*"):
        if path.is_dir() or path.suffix == ".py":
            module = importlib.import_module(f"credal_sklearn.{path.stem}")
            assert set(module.__all__) <= listed
