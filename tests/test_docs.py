"""The manual's commands run, its links lead somewhere, and its reference is current."""

import os
import re
import shlex
from pathlib import Path

import pytest

from docs.make_reference import reference

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
GUIDES = [page for page in ROOT.glob("docs/*.md") if "```sh" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", sorted(GUIDES), ids=lambda page: page.stem)
def test_a_guides_commands_run(page, cli, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LAYERMILL_DATA", str(data))
    script = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)).replace("\\\n", " ")
    for line in script.splitlines():
        words = [os.path.expandvars(word) for word in shlex.split(line, comments=True)]
        if len(words) == 1 and "=" in words[0]:
            monkeypatch.setenv(*words[0].split("=", 1))
        elif words:
            assert words[0] == "layermill"
            assert cli(*words[1:]).stdout
            assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_is_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference(), (
        "run: python docs/make_reference.py"
    )
