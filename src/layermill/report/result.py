"""What every result can do: be saved, make a report and show in a notebook."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from layermill.gis.files import PathLike, Provenance, check_output, to_json, writing
from layermill.report.figures import encode
from layermill.report.page import Page

if TYPE_CHECKING:
    from pandas import DataFrame

    from layermill.gis.raster.geotiff import RasterLayer
    from layermill.gis.vector.geopackage import Layer, PackedLayer, Parts


class Result:
    """The base of every verb's result.

    A subclass names its `title` and its `forms`, and says what it holds: `layers` for a GeoPackage,
    `raster_layer` for a GeoTIFF, `to_table` for a table, `headline` for JSON and `picture` for a PNG.
    For any other form it extends `write`.
    """

    #: The heading of the report.
    title: ClassVar[str]
    #: The file extensions that `save` takes. A model takes any.
    forms: ClassVar[tuple[str, ...]] = ()

    provenance: Provenance

    def headline(self) -> dict[str, Any]:
        """Return the result's own figures."""
        raise NotImplementedError

    def layers(self) -> "Mapping[str, Layer] | Parts":
        """Return the styled vector layers by name."""
        raise NotImplementedError

    def raster_layer(self) -> "RasterLayer":
        """Return the raster's bands with their grid."""
        raise NotImplementedError

    def to_table(self) -> "DataFrame":
        """Return the rows of the table."""
        raise NotImplementedError

    def picture(self) -> Any:
        """Return an overview as an RGB array or a matplotlib figure, or None if there is nothing to draw."""
        return None

    def describe(self, page: Page) -> Page:
        """Add this result's figures and tables to a page, and return the page."""
        facts = {name.replace("_", " "): value for name, value in self.headline().items()}
        page.facts({name: value for name, value in facts.items() if not isinstance(value, dict | list)})
        picture = self.picture()
        return page if picture is None else page.figure(picture)

    def summary(self) -> dict[str, Any]:
        """Return what the command prints: the result's figures, then how the inputs were read."""
        return {**self.headline(), **self.provenance.notes}

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the result to a file, which appears whole or not at all.

        Parameters
        ----------
        path : path
            The file to write. Its extension picks the form, and is one of `forms`.
        overwrite : bool
            Replace the file if it exists. An input is never replaced.
        """
        checked = check_output(path, self.forms, overwrite=overwrite, inputs=self.provenance.inputs)
        self.write(checked, overwrite)

    def write(self, path: Path, overwrite: bool) -> None:
        """Write the form that the extension names, to a path that `save` has checked."""
        # Each writer is imported on demand, as geopandas alone doubles a small command's time.
        match path.suffix.lower():
            case ".gpkg":
                from layermill.gis.vector.geopackage import write_layers

                write_layers(path, self.layers(), self.provenance, overwrite=overwrite)
            case ".parquet":
                from layermill.gis.vector.geoparquet import write_geoparquet

                frames = {
                    name: [part.features for part in parts] for name, parts in self.parts_by_layer().items()
                }
                write_geoparquet(path, frames, self.provenance, overwrite=overwrite)
            case ".tif" | ".tiff":
                from layermill.gis.raster.geotiff import write_geotiff

                write_geotiff(path, self.raster_layer(), self.provenance, overwrite=overwrite)
            case ".csv" | ".xlsx":
                from layermill.gis.vector.tables import write_table

                write_table(path, self.to_table(), self.provenance, overwrite=overwrite)
            case ".json":
                with writing(path, self.provenance, overwrite=overwrite) as draft:
                    draft.write_text(to_json(self.summary(), indent=2), "utf-8")
            case ".png":
                with writing(path, self.provenance, overwrite=overwrite) as draft:
                    draft.write_bytes(encode(self.picture()))
            case other:
                raise NotImplementedError(f"{type(self).__name__} has no writer for {other}")

    def parts_by_layer(self) -> "dict[str, list[Layer | PackedLayer]]":
        """Return all of `layers` at once, each as the batches that it comes in."""
        layers = self.layers()
        parts: dict[str, list[Layer | PackedLayer]] = {}
        for name, layer in layers.items() if isinstance(layers, Mapping) else layers:
            parts.setdefault(name, []).append(layer)
        return parts

    def to_xarray(self) -> Any:
        """Load a raster result into memory.

        Returns
        -------
        xarray.DataArray
            What its GeoTIFF would hold, with map coordinates and a CRS that rioxarray reads.
        """
        from layermill.gis.raster.to_xarray import as_data_array

        if ".tif" not in self.forms:
            raise TypeError(f"{type(self).__name__} is no raster, so it has no array.")
        return as_data_array(self.raster_layer())

    def report(self) -> Page:
        """Make the report.

        Returns
        -------
        Page
            One self-contained HTML page. Write it with ``.save("report.html")``.
        """
        page = self.describe(Page(self.title, self.provenance, self.headline().get("units")))
        for topic, rows in self.provenance.notes.items():
            page.heading(topic.replace("_", " ").capitalize())
            page.table([key.replace("_", " ") for key in rows[0]], (list(row.values()) for row in rows))
        return page

    def _repr_png_(self) -> bytes | None:
        picture = self.picture()
        return None if picture is None else encode(picture)
