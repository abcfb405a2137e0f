"""What `label` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from layermill.gis.files import PathLike
from layermill.report.batches import Batch
from layermill.water.mask.training_tiles import LABELLED_BY
from layermill.water.results import Water


@dataclass(frozen=True, repr=False)
class Labels:
    """Model-labelled training tiles, which are cut when they are saved.

    Attributes
    ----------
    found : Water or Batch of Water
        The water that labels them.
    """

    found: Water | Batch[Water]

    def save(self, folder: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
        """Write the tiles of every sheet.

        Parameters
        ----------
        folder : path
            It gets ``images/``, ``masks/`` and ``tiles.csv``. Tiles of other sheets in it stay.
        overwrite : bool
            Replace tiles that exist, with any corrections in them.

        Returns
        -------
        dict
            The numbers of `sheets` and `tiles` written, and the names of the scans that `failed`.
        """
        found = self.found
        sheets: Iterable[tuple[str, Water]] = (
            found if isinstance(found, Batch) else [(found.sheet.stem, found)]
        )
        counts = [water.save_tiles(folder, overwrite=overwrite, name=name) for name, water in sheets]
        failed = list(found.failures) if isinstance(found, Batch) else []
        return {"sheets": len(counts), "tiles": sum(counts), "labels": LABELLED_BY, "failed": failed}
