"""One self-contained HTML page. Everything put on it is escaped, and it loads nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from layermill.gis.files import PathLike, Provenance, check_output, writing
from layermill.report.figures import data_url
from layermill.report.units import heading_in

HTML_SUFFIXES = (".html", ".htm")

_MISSING = "–"


@dataclass(frozen=True)
class Card:
    """A small picture in a gallery.

    Parameters
    ----------
    picture : ndarray
        RGB, as uint8 of shape (rows, columns, 3).
    caption : str
        The text below the picture.
    flagged : bool
        Draw attention to this card.
    """

    picture: np.ndarray
    caption: str
    flagged: bool = False


def percent(share: float | None) -> str:
    """Write a share from 0 to 1 as a percentage, and None or NaN as a dash."""
    return _MISSING if share is None or math.isnan(share) else f"{100 * share:.1f}%"


@dataclass
class Page:
    """A report, built from top to bottom. Each method that adds to it returns the page, so calls chain.

    Parameters
    ----------
    title : str
        The page's heading.
    provenance : Provenance
        The call behind the result, which the page lists.
    units : str, optional
        What the result is measured in. Headings in metres are respelt if it is not.
    """

    title: str
    provenance: Provenance
    units: str | None = None
    _blocks: list[dict[str, Any]] = field(default_factory=list)

    def _add(self, kind: str, **content: Any) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self

    def heading(self, text: str) -> Self:
        """Start a section."""
        return self._add("heading", text=text)

    def text(self, text: str, *, warning: bool = False) -> Self:
        """Add a paragraph, which stands out if it is a `warning`."""
        return self._add("text", text=text, warning=warning)

    def facts(self, facts: Mapping[str, Any]) -> Self:
        """Add headline figures, given by name."""
        return self._add("facts", facts={heading_in(self.units, name): _cell(v) for name, v in facts.items()})

    def table(self, header: Sequence[Any], rows: Iterable[Sequence[Any]], caption: str = "") -> Self:
        """Add a table.

        Parameters
        ----------
        header : sequence
            The columns' names.
        rows : iterable of sequences
            The cells. Floats are rounded, and None and NaN show as a dash.
        caption : str
            What the table shows.
        """
        cells = [[_cell(value) for value in row] for row in rows]
        return self._add(
            "table",
            header=[heading_in(self.units, str(name)) for name in header],
            rows=cells,
            caption=caption,
        )

    def legend(self, colours: Mapping[Any, str]) -> Self:
        """Add names beside swatches of their ``#rrggbb`` colours. The browser draws them, in any script."""
        return self._add("legend", colours=dict(colours))

    def figure(self, picture: Any, caption: str = "", *, photo: bool = False) -> Self:
        """Add a picture.

        Parameters
        ----------
        picture : ndarray or matplotlib.figure.Figure
            An array is RGB, as uint8 of shape (rows, columns, 3).
        caption : str
            What the picture shows.
        photo : bool
            Store it as JPEG in place of PNG, which is far smaller for imagery.
        """
        return self._add("figure", address=data_url(picture, photo), caption=caption)

    def gallery(self, cards: Iterable[Card]) -> Self:
        """Add small pictures in rows."""
        shown = [{**vars(card), "address": data_url(card.picture, photo=True)} for card in cards]
        return self._add("gallery", cards=shown)

    def confusion(
        self,
        counts: np.ndarray,
        classes: Sequence[Any],
        caption: str = "",
        corner: str = "true ↓ predicted →",
    ) -> Self:
        """Add a confusion matrix, with each cell shaded by its share of its row.

        Parameters
        ----------
        counts : ndarray of shape (classes, classes)
            Counts or areas, with a row for each true class.
        classes : sequence
            The names of the rows and columns.
        caption : str
            What the matrix shows.
        corner : str
            The text of the top left cell, which says what rows and columns are.
        """
        rows = []
        for name, row in zip(classes, counts, strict=True):
            total = row.sum() or 1
            cells = [(f"{count:,.0f}", round(float(count / total), 2)) for count in row]
            rows.append((name, cells))
        return self._add("confusion", classes=list(classes), rows=rows, caption=caption, corner=corner)

    def later(self, describe: Callable[["Page"], "Page"]) -> Self:
        """Keep a place for what ``describe(page)`` adds. It is called when the page is rendered."""
        return self._add("later", describe=describe)

    def html(self) -> str:
        """Render the page, with its pictures inside it."""
        import jinja2

        blocks = []
        for block in self._blocks:
            if block["kind"] == "later":
                blocks += block["describe"](Page(self.title, self.provenance))._blocks
            else:
                blocks.append(block)
        tags = self.provenance.tags()
        made = {name.removeprefix("LAYERMILL_").lower(): value for name, value in tags.items()}
        templates = jinja2.Environment(loader=jinja2.PackageLoader("layermill.report", "."), autoescape=True)
        return templates.get_template("page.html").render(title=self.title, blocks=blocks, made=made)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the page.

        Parameters
        ----------
        path : path
            An ``.html`` file.
        overwrite : bool
            Replace the file if it exists. An input is never replaced.
        """
        check_output(path, HTML_SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        html = self.html()
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            draft.write_text(html, "utf-8")


def _cell(value: Any) -> str:
    if not isinstance(value, float | np.floating):
        return _MISSING if value is None else str(value)
    if math.isnan(value):
        return _MISSING
    return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
