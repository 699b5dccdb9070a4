"""Rules of the layout that import-linter cannot check."""

import re
from pathlib import Path

import unbraid
from unbraid.modalities.registry import modalities

SOURCE, TESTS = Path(unbraid.__file__).parent, Path(__file__).parent
FILES = [file for suffix in ("py", "html", "js") for file in SOURCE.rglob(f"*.{suffix}")]


def folders(root):
    return {file.parent.relative_to(root) for file in root.rglob("*.py")}


def test_no_folder_holds_over_25_files():
    for root in (SOURCE, TESTS):
        assert max(len(list((root / folder).glob("*.*"))) for folder in folders(root)) <= 25


def test_the_tests_mirror_the_source():
    assert folders(TESTS) - folders(SOURCE) == {Path("release")}


def test_nothing_compares_a_kind_with_its_name():
    names = "|".join(modality.kind for modality in modalities())
    asks = rf"""kind (==|!=|(not )?in) \(?["']({names})["']|\[[\w.]+\.kind\]"""
    asks = re.compile(asks + r"|modality\.(holds|renders) (==|!=|is|in) ")
    assert asks.search('format_.kind in ("table", "text")')
    assert asks.search("run.modality.renders is dict")
    assert [file.name for file in FILES if asks.search(file.read_text(encoding="utf-8"))] == []
