"""The manual's examples run on the samples, and its reference is current. Sphinx checks its links."""

from pathlib import Path

import pytest

from docs.examples import run_examples
from docs.make_reference import WORKFLOWS, reference

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("workflow", WORKFLOWS)
def test_a_tutorial_and_then_its_guide_run_in_one_folder(workflow, tmp_path, monkeypatch):
    for page in (DOCS / "tutorials" / f"{workflow}.md", DOCS / f"{workflow}.md"):
        monkeypatch.chdir(tmp_path)
        run_examples(page)
        assert Path.cwd().samefile(tmp_path / "layermill-samples" / workflow)


def test_the_examples_on_files_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(DOCS / "files.md")
    assert Path("layermill-samples").is_dir()


def test_only_the_contributors_page_speaks_of_data_that_is_not_distributed():
    pages = [*DOCS.rglob("*.md"), *DOCS.parent.glob("*.md")]
    assert [page.name for page in pages if "LAYERMILL_DATA" in page.read_text("utf-8")] == ["architecture.md"]


def test_the_reference_is_current():
    for path, text in reference().items():
        assert (DOCS / path).read_text("utf-8") == text, "run: python docs/make_reference.py"
