"""One self-contained HTML page. Everything put on it is escaped, and it loads nothing."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from layermill.gis.files import PathLike, Provenance, check_output, writing
from layermill.report.figures import encode

HTML_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True)
class Card:
    """A small picture with a caption, for a gallery. `flagged` draws attention to it."""

    picture: np.ndarray
    caption: str
    flagged: bool = False


def _cell(value: Any) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return "–"
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return str(value)


def percent(share: float | None) -> str:
    return "–" if share is None or math.isnan(share) else f"{100 * share:.1f}%"


def _data_address(picture: Any, photo: bool) -> str:
    form = "jpeg" if photo else "png"
    return f"data:image/{form};base64,{base64.b64encode(encode(picture, form)).decode()}"


@dataclass
class Page:
    """A report, built top to bottom. Each method returns the page, so calls chain."""

    title: str
    provenance: Provenance
    _blocks: list[dict[str, Any]] = field(default_factory=list)

    def _add(self, kind: str, **content: Any) -> Self:
        self._blocks.append({"kind": kind, **content})
        return self

    def heading(self, text: str) -> Self:
        return self._add("heading", text=text)

    def text(self, text: str, *, warning: bool = False) -> Self:
        return self._add("text", text=text, warning=warning)

    def facts(self, facts: Mapping[str, Any]) -> Self:
        """Headline figures."""
        return self._add("facts", facts={name: _cell(value) for name, value in facts.items()})

    def table(self, header: Sequence[Any], rows: Iterable[Sequence[Any]], caption: str = "") -> Self:
        cells = [[_cell(value) for value in row] for row in rows]
        return self._add("table", header=list(header), rows=cells, caption=caption)

    def legend(self, colours: Mapping[Any, str]) -> Self:
        """Names beside `#rrggbb` swatches. The browser draws them, so any script shows."""
        return self._add("legend", colours=dict(colours))

    def figure(self, picture: Any, caption: str = "", *, photo: bool = False) -> Self:
        """A matplotlib figure or an RGB array. A `photo` is stored as JPEG."""
        return self._add("figure", address=_data_address(picture, photo), caption=caption)

    def gallery(self, cards: Iterable[Card]) -> Self:
        shown = [{**vars(card), "address": _data_address(card.picture, photo=True)} for card in cards]
        return self._add("gallery", cards=shown)

    def confusion(
        self,
        counts: np.ndarray,
        classes: Sequence[Any],
        caption: str = "",
        corner: str = "true ↓ predicted →",
    ) -> Self:
        """A confusion matrix, shaded by each row's shares."""
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12)
        rows = [
            (name, [(f"{count:,.0f}", round(float(share), 2)) for count, share in zip(*row, strict=True)])
            for name, *row in zip(classes, counts, shares, strict=True)
        ]
        return self._add("confusion", classes=list(classes), rows=rows, caption=caption, corner=corner)

    def html(self) -> str:
        import jinja2

        pages = jinja2.Environment(loader=jinja2.PackageLoader("layermill.report", "."), autoescape=True)
        made = {name.removeprefix("LAYERMILL_").lower(): v for name, v in self.provenance.tags().items()}
        return pages.get_template("page.html").render(title=self.title, blocks=self._blocks, made=made)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        check_output(path, HTML_SUFFIXES, overwrite=overwrite, inputs=self.provenance.inputs)
        with writing(path, self.provenance, overwrite=overwrite) as draft:
            draft.write_text(self.html(), "utf-8")
