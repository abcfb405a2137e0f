"""One page for a batch: its table, and a small picture of each result, most doubtful first."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from layermill.report.page import Card, Page

if TYPE_CHECKING:
    from layermill.gis.parallel.batches import Batch

_THUMBNAIL = (480, 480)


def _thumbnail(result: Any) -> np.ndarray:
    picture = Image.open(io.BytesIO(result._repr_png_())).convert("RGB")
    picture.thumbnail(_THUMBNAIL)
    return np.asarray(picture)


class BatchReport:
    """Make it before the batch runs, which then keeps a thumbnail of each result."""

    def __init__(self, batch: "Batch") -> None:
        self._batch = batch
        batch.thumbnail = _thumbnail

    def page(self) -> Page:
        rows, provenance = self._batch.rows(), self._batch.provenance
        page = Page(f"{provenance.verb.capitalize()}: {len(rows)} images", provenance)
        page.table([key.replace("_", " ") for key in rows[0]], (list(row.values()) for row in rows))
        return page.gallery(
            Card(self._batch.thumbnails[row["source"]], row["source"], flagged=row["doubt"] > 0.5)
            for row in rows
            if not row["error"]
        )
