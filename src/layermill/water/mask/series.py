"""What the sheets of one run share: how they are read, placed and clustered, and their prompts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np

from layermill.errors import InputError
from layermill.gis.notes import pass_over
from layermill.gis.parallel.runner import Runner
from layermill.gis.raster.collars import without_collar
from layermill.gis.raster.options import ReadOptions
from layermill.gis.raster.pictures import true_colour
from layermill.gis.raster.reader import RasterLike, inspect_raster, open_raster
from layermill.water.prompts.colours import switch
from layermill.water.prompts.files import names_ink, own_rows, prompts_on, shapes_on, with_colours
from layermill.water.prompts.prompt import Prompt
from layermill.water.sheet.frame import find_frame
from layermill.water.sheet.index import SheetIndex
from layermill.water.sheet.measurement import Sheet, has_white_paper, measure_sheet
from layermill.water.sheet.overview import decode_rows, overview_of
from layermill.water.sheet.palette import Clustering


@dataclass(frozen=True)
class Series:
    """The settings for every sheet of a run, small enough to send to a worker.

    Attributes
    ----------
    reading : ReadOptions
        How to read each scan.
    clustering : Clustering
        How to cluster its colours.
    index : SheetIndex or None
        Where each sheet lies.
    prompts : tuple of Prompt
        Prompts in the pixels of the only sheet.
    prompt_table : GeoDataFrame or None
        Prompts from a file, for any of the sheets.
    water_clusters : sequence of int or None
        The numbers of the only sheet's water clusters.
    must_use_prompts : str or None
        The name of a prompt file that is for this sheet alone, so that it is an error if none lies on it.
    """

    reading: ReadOptions
    clustering: Clustering
    index: SheetIndex | None
    prompts: tuple[Prompt, ...]
    prompt_table: gpd.GeoDataFrame | None
    water_clusters: Sequence[int] | None
    must_use_prompts: str | None

    def measure(self, scan: RasterLike, runner: Runner) -> Sheet:
        """Open, measure and place one scan. An `area` replaces the frame, unless the index needs that."""
        framed = self.reading.get("area") is None or self.index is not None
        raster = open_raster(scan, **self.reading)
        overview = overview_of(true_colour(raster), runner)
        decoded = runner.meanwhile(partial(decode_rows, raster))
        frame = find_frame(overview, runner) if framed else None
        decoded()
        trimmed = raster if has_white_paper(overview) else without_collar(raster, self.reading.get("nodata"))
        if framed and trimmed is not raster:
            frame = find_frame(overview_of(true_colour(trimmed), runner), runner)
        sheet = measure_sheet(trimmed, self.clustering, runner, frame)
        return sheet if self.index is None else self.index.place(sheet)

    def prompts_for(self, sheet: Sheet) -> tuple[Prompt, ...]:
        """Gather all that the user has said about one sheet."""
        return (*self.prompts, *self._from_table(sheet), *self._switches(sheet))

    def with_prompt_colours(self, files: Sequence[Path], runner: Runner) -> "Series":
        """Note the colours that the prompts pick on their own sheets, for the other sheets to use."""
        table = self.prompt_table
        if table is None:
            return self
        # Pixel coordinates fall on every sheet, so they belong to the first.
        if table.crs is None or not self._is_placed(files[0]):
            table = table.assign(source=table["source"].replace("", files[0].stem))
        self._tell_of_strays(table, files)
        for file in files:
            try:
                if self._may_lie_on(table[names_ink(table) & (table["colour"] == "")], file):
                    table = with_colours(table, self.measure(file, runner))
            except InputError:
                continue  # it is reported when its turn comes
        return replace(self, prompt_table=table)

    def _tell_of_strays(self, table: gpd.GeoDataFrame, files: Sequence[Path]) -> None:
        """Name the prompts that lie on none of the sheets. With an index, only measuring could tell."""
        if self.index is not None and table.crs is not None:
            return
        strays = table[table["colour"] == ""]
        for file in files:
            with suppress(InputError):  # it is reported when its turn comes
                if len(strays):
                    grid = inspect_raster(file, **self.reading).grid
                    strays = strays.drop(shapes_on(strays, grid, file.stem).index)
        pass_over("prompts", strays.index + 1, "on none of the sheets")

    def _is_placed(self, file: Path) -> bool:
        try:
            return self.index is not None or inspect_raster(file, **self.reading).grid.crs is not None
        except InputError:
            return True

    def _may_lie_on(self, table: gpd.GeoDataFrame, file: Path) -> bool:
        """Whether a scan is worth measuring for these prompts. With an index, only measuring can tell."""
        if not len(table):
            return False
        if self.index is not None:
            return True
        return len(shapes_on(table, inspect_raster(file, **self.reading).grid, file.stem)) > 0

    def _from_table(self, sheet: Sheet) -> list[Prompt]:
        if self.prompt_table is None:
            return []
        prompts = prompts_on(self.prompt_table, sheet)
        if self.must_use_prompts and len(self.prompt_table) and not prompts:
            raise InputError(
                f"{self.must_use_prompts}: no prompt lies on {sheet.name}. Check their coordinates and CRS, "
                "or run this sheet together with the one that they were drawn on."
            )
        if self.must_use_prompts:
            table = self.prompt_table
            on_sheet = own_rows(table, sheet)
            elsewhere = table.index[~table.index.isin(on_sheet) & (table["colour"] == "")]
            pass_over(f"prompts of {self.must_use_prompts}", elsewhere + 1, "not on this sheet")
        return prompts

    def _switches(self, sheet: Sheet) -> list[Prompt]:
        """Switch the named clusters on, and the other blue ones off."""
        if self.water_clusters is None:
            return []
        named = {sheet.cluster_index(number) for number in self.water_clusters}
        blue = set(np.flatnonzero(sheet.palette.blue).tolist())
        return [switch(sheet, index, water=index in named) for index in sorted(named | blue)]
