"""Sphinx settings. The source is the whole repository, so that links work alike in Markdown and on the site.

sphinx-build -W -c docs . site
"""

project = html_title = "layermill"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "docs/*/*.md", "src/layermill/samples/CREDITS.md"]
exclude_patterns = [".*", "site"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of an option into a dash
suppress_warnings = ["misc.highlighting_failure"]  # `output` blocks are in no language

html_theme = "furo"
html_extra_path = ["index.html"]
html_copy_source = html_show_copyright = False

_WORKFLOWS = ("landuse", "chart", "water", "buildings", "scenes")
_CONTENTS = {
    "Tutorials": [f"docs/tutorials/{name}" for name in _WORKFLOWS],
    "Guides": [f"docs/{name}" for name in (*_WORKFLOWS, "workbench", "qgis", "files", "scale")],
    "Reference": [f"docs/{name}" for name in ("reference", "chart-rules", "glossary", "figures")],
    "Python": [f"docs/python/{name}" for name in ("layermill", *_WORKFLOWS)],
    "The papers": [f"docs/papers/{name}" for name in _WORKFLOWS],
    "Project": ["CHANGELOG", "docs/architecture", "src/layermill/samples/CREDITS", "中文 <README.zh>"],
}


def _add_contents(app, page: str, source: list[str]) -> None:
    """Give the site its menu, which the README need not hold."""
    if page == root_doc:
        for caption, pages in _CONTENTS.items():
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```\n"])


def setup(app) -> None:
    app.connect("source-read", _add_contents)
