"""Run the tutorials, quote their output afresh and draw their pictures from the files that they write.

python -m docs.make_pictures [WORKFLOW...]
"""

import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import pandas as pd
import pypdfium2
import rasterio
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image
from rasterio.plot import plotting_extent
from sklearn.metrics import ConfusionMatrixDisplay

import layermill
from docs.examples import run_examples

DOCS = Path(__file__).parent.absolute()
WIDTH = 900
THUMBNAIL = (290, 200)
#: A picture's file name, after that of its workflow, and the picture.
Pictures = Iterator[tuple[str, Image.Image]]


def rendered(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def over(image: str, fade: float = 0, window: tuple | None = None) -> Axes:
    """Return axes in map coordinates that show an image, or its `window` of left, top, right and bottom."""
    with rasterio.open(image) as file:
        pixels = file.read([1, 2, 3]).transpose(1, 2, 0)
        left, top, right, bottom = window or (0, 0, file.width, file.height)
        (west, north), (east, south) = file.transform @ (left, top), file.transform @ (right, bottom)
        extent = plotting_extent(file)
    height = round(WIDTH * (bottom - top) / (right - left))
    axes = Figure((WIDTH / 100, height / 100), dpi=100).add_axes((0, 0, 1, 1))
    axes.imshow(pixels, extent=extent, alpha=1 - fade, interpolation="lanczos")
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_axis_off()
    return axes


def draw(axes: Axes, layer: gpd.GeoDataFrame, **style: object) -> Axes:
    if len(layer):
        layer.plot(ax=axes, aspect=None, **style)
    return axes


def with_key(axes: Axes, colours: dict, in_a_row: bool = False) -> Image.Image:
    patches = [Patch(facecolor=colour, edgecolor="0.3", label=name) for name, colour in colours.items()]
    place = (
        {"loc": "lower center", "ncols": len(colours), "borderaxespad": 0}
        if in_a_row
        else {"loc": "lower right"}
    )
    axes.legend(handles=patches, framealpha=0.92, fontsize=11, **place)
    return rendered(axes.figure)


def before_and_after(before: Image.Image, after: Image.Image, left: int, top: int, width: int) -> Image.Image:
    """Stack the same part of two pictures, for the README."""
    across, down = THUMBNAIL
    box = (left, top, left + width, top + width * down / across)
    pair = Image.new("RGB", (across, 2 * down + 6), "white")
    for row, picture in enumerate((before, after)):
        pair.paste(picture.resize(THUMBNAIL, Image.Resampling.LANCZOS, box), (0, row * (down + 6)))
    return pair


def landuse() -> Pictures:
    mapped = gpd.read_file("map.gpkg", layer="landuse")
    with rasterio.open("map.tif") as file:
        table = file.colormap(1)
    codes = mapped.groupby("class")["code"].first()
    colours = {name: "#{:02x}{:02x}{:02x}".format(*table[code]) for name, code in codes.items()}
    labels = gpd.read_file("labels.geojson")
    axes = draw(over("naip.tif"), labels, color=labels["class"].map(colours), edgecolor="black")
    yield "-1.jpg", with_key(axes, colours)

    axes = draw(over("naip.tif"), mapped, color=mapped["class"].map(colours))
    yield ".jpg", before_and_after(rendered(over("naip.tif").figure), rendered(axes.figure), 60, 0, 830)
    yield "-2.jpg", with_key(axes, colours)

    bands = {"under 0.6": "#c2261f", "0.6 to 0.8": "#f5a35c", "over 0.8": "#f4f1ea"}
    sureness = pd.cut(mapped["confidence"], [0, 0.6, 0.8, 1], labels=[*bands.values()]).astype(str)
    axes = draw(over("naip.tif"), mapped, color=sureness, edgecolor="0.5", linewidth=0.3)
    yield "-3.jpg", with_key(axes, {f"confidence {name}": colour for name, colour in bands.items()})

    points = gpd.read_file("sample.gpkg", layer="sample")
    yield "-4.jpg", rendered(draw(over("naip.tif"), points, color="yellow", edgecolor="black").figure)


def _chart_page(path: str) -> Image.Image:
    page = pypdfium2.PdfDocument(path)[0]
    return page.render(1400 / page.get_width()).to_pil().convert("RGB")


def _in_frame(width: int) -> Axes:
    """Return axes in degrees that show the charted waters."""
    west, south, east, north = gpd.read_file("strait.gpkg", layer="soundings").total_bounds
    tall = (north - south) / (east - west) / np.cos(np.radians((north + south) / 2))
    axes = Figure((width / 100, width * tall / 100), dpi=100).add_axes((0, 0, 1, 1))
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_axis_off()
    return axes


def chart() -> Pictures:
    soundings = gpd.read_file("strait.gpkg", layer="soundings")
    axes = draw(_in_frame(1400), soundings, column="depth", cmap="GnBu", vmin=-40, vmax=300, markersize=75)
    draw(axes, gpd.read_file("strait.gpkg", layer="land"), color="#efe0ae", edgecolor="0.3")
    source = rendered(axes.figure)
    scale = axes.figure.colorbar(
        axes.collections[0], axes.inset_axes((0.72, 0.93, 0.2, 0.03)), location="bottom"
    )
    scale.set_label("Depth in metres")
    scale.ax.set_xlim(0, 300)
    yield "-1.jpg", rendered(axes.figure)

    page = _chart_page("chart.pdf")
    within_frame = page.resize(source.size, Image.Resampling.LANCZOS, (83, 68, 1324, 581))
    yield ".jpg", before_and_after(source, within_frame, 470, 140, 400)
    yield "-2.png", page

    axes = draw(_in_frame(1400), gpd.read_file("chart.gpkg", layer="land"), color="#efe0ae", edgecolor="0.3")
    draw(axes, gpd.read_file("chart.gpkg", layer="contours"), color="0.5", linewidth=0.8)
    survey = pd.read_csv("new_survey.csv")
    axes.scatter(survey["lon"], survey["lat"], s=4, color="#2166ac")
    for finding in gpd.read_file("findings.gpkg", layer="findings").itertuples():
        place = (finding.geometry.x, finding.geometry.y)
        axes.scatter(*place, s=700, facecolor="none", edgecolor="#c2261f", linewidth=3)
        words = f"{finding.depth:.0f} m surveyed, {finding.charted_depth:.0f} m charted"
        axes.annotate(
            words, place, (90, 75), textcoords="offset points", size=15, arrowprops={"arrowstyle": "-"}
        )
    yield "-3.png", rendered(axes.figure)
    yield "-4.png", _chart_page("updated.pdf")


_WATERS = {
    "lake or river": "#1f6fd6",
    "stream": "#0b3d91",
    "intermittent stream": "#d6249f",
    "wetland": "#6cc5a1",
}


def _draw_water(axes: Axes, result: str) -> Axes:
    wide, stream, intermittent, wetland = _WATERS.values()
    bodies = gpd.read_file(result, layer="water_bodies")
    lines = gpd.read_file(result, layer="waterways").query("kind == 'channel'")
    draw(axes, gpd.read_file(result, layer="wetlands"), color=wetland, alpha=0.8)
    draw(axes, lines, color=np.where(lines["intermittent"], intermittent, stream), linewidth=2)
    return draw(axes, bodies.query("kind != 'channel'"), color=wide, zorder=3)


def water() -> Pictures:
    sheet = rendered(over("sheet_1890.tif").figure)
    yield "-1.jpg", sheet

    axes = _draw_water(over("sheet_1890.tif", 0.65), "water.gpkg")
    yield ".jpg", before_and_after(sheet, rendered(axes.figure), 190, 130, 680)
    yield "-2.jpg", with_key(axes, _WATERS, in_a_row=True)

    axes = _draw_water(over("sheet_1890.tif", 0.5, (620, 200, 1060, 490)), "corrected.gpkg")
    clicks = gpd.read_file("prompts.geojson").get_coordinates()
    axes.scatter(clicks["x"], clicks["y"], s=90, color="yellow", edgecolor="black", zorder=4)
    yield "-3.jpg", with_key(axes, {"your clicks": "yellow", "stream": _WATERS["stream"]})

    colours = {
        "persisted": "#1f6fd6",
        "vanished": "#c2261f",
        "appeared": "#169c46",
        "shifted": "#f5a35c",
        "unknown": "grey",
    }
    changes = gpd.read_file("change.gpkg", layer="change")
    tints = changes["change"].map(colours)
    axes = draw(over("sheet_1950.tif", 0.65), changes, color=tints, edgecolor=tints)
    yield "-4.jpg", with_key(axes, colours, in_a_row=True)


def buildings() -> Pictures:
    image = rendered(over("town.tif").figure)
    yield "-1.jpg", image

    found = gpd.read_file("buildings.gpkg", layer="buildings")
    colours = {"sure": "#ffe600", "worth a look": "#ff4fd8"}
    edges = np.where(found["confidence"] >= 0.85, *colours.values())
    axes = draw(over("town.tif"), found, facecolor="none", edgecolor=edges, linewidth=1.3)
    yield "-2.jpg", with_key(axes, colours)
    axes = draw(over("town.tif"), found, facecolor="#ffe60070", edgecolor="#ffe600", linewidth=1.3)
    yield ".jpg", before_and_after(image, rendered(axes.figure), 90, 130, 420)

    register = gpd.read_file("register.geojson").to_crs(found.crs)
    axes = over("town.tif", window=(120, 0, 480, 240))
    draw(axes, register, facecolor="none", edgecolor="#00e5ff", linewidth=1.5)
    draw(axes, found, facecolor="none", edgecolor="#ffe600", linewidth=1.8)
    yield "-3.jpg", with_key(axes, {"layermill": "#ffe600", "register": "#00e5ff"})

    colours = {
        "unchanged": "#00e5ff",
        "unobserved": "black",
        "new": "#19e05a",
        "demolished": "#ff2a1f",
        "uncertain": "#ffb000",
    }
    changes = gpd.read_file("change.gpkg", layer="change").to_crs(found.crs)
    changes = changes[changes["change"].isin(colours)]
    widths = np.where(changes["change"].isin(["unchanged", "unobserved"]), 0.9, 2.4)
    edges = changes["change"].map(colours)
    yield (
        "-4.jpg",
        with_key(draw(over("town.tif"), changes, facecolor="none", edgecolor=edges, lw=widths), colours),
    )


def _show_photos(figure: Figure, photos: list, titles: list[str], rows: int, size: int = 11) -> Figure:
    for axes, photo, title in zip(
        figure.subplots(rows, len(photos) // rows).flat, photos, titles, strict=True
    ):
        axes.imshow(Image.open(photo))
        axes.set_title(title, size=size, pad=3)
        axes.set_axis_off()
    return figure


def scenes() -> Pictures:
    folders = sorted(Path("labelled").iterdir())
    photos = [folder / f"site{site}_1.jpg" for site in (1, 2) for folder in folders]
    titles = [photo.relative_to("labelled").as_posix() for photo in photos]
    yield "-1.jpg", rendered(_show_photos(Figure((9, 3.9), layout="constrained"), photos, titles, 2))

    accuracy = layermill.scenes.Model.load("habitats.model").accuracy
    axes = Figure((5.2, 3.4), layout="constrained").subplots()
    table = ConfusionMatrixDisplay(accuracy.confusion.counts, display_labels=accuracy.labels)
    yield "-2.png", rendered(table.plot(ax=axes, cmap="Blues", colorbar=False, xticks_rotation=20).figure_)

    found = gpd.read_file("found.gpkg", layer="measured")
    figure = Figure((11, 4.6), layout="constrained")
    left, right = figure.subfigures(1, 2, width_ratios=(3, 2))
    _show_photos(left, found["file"].tolist(), found["label"].tolist(), 3)
    axes = right.subplots()
    for label, points in found.groupby("label"):
        axes.scatter(points.geometry.x, points.geometry.y, s=90, label=label)
    axes.set(xlabel="Longitude", ylabel="Latitude")
    right.legend(loc="outside upper center", ncols=2)
    yield "-3.jpg", rendered(figure)

    some = found.groupby("label").head(1)
    pair = (
        rendered(_show_photos(Figure((6.4, 4.4), layout="constrained"), some["file"].tolist(), titles, 2, 24))
        for titles in ([Path(file).stem for file in some["file"]], some["label"].tolist())
    )
    yield ".jpg", before_and_after(*pair, 0, 0, 638)


def main(workflows: list[str]) -> None:
    for make in (landuse, chart, water, buildings, scenes):
        if workflows and make.__name__ not in workflows:
            continue
        page = DOCS / "tutorials" / f"{make.__name__}.md"
        with TemporaryDirectory() as folder, chdir(folder):
            page.write_text(run_examples(page), "utf-8")
            for ending, picture in make():
                small = (
                    picture.quantize(128, Image.Quantize.FASTOCTREE) if ending.endswith(".png") else picture
                )
                small.save(DOCS / "images" / f"{make.__name__}{ending}", quality=72, optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])
