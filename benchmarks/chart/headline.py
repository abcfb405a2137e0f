"""Maui at 1:80,000 and Sloehaven at 1:20,000: quality, and the time of the whole process.

python -m benchmarks.chart.headline
"""

import numpy as np
from scipy.spatial import cKDTree

from benchmarks.measuring import LAYERMILL, data, process_cost, scratch, target
from layermill import chart

# Dyer's sounding selection alone, measured earlier on the same computer. It is in no package index.
DYER_MAUI_S, DYER_SLOEHAVEN_S = 18.4, 26.3
NOAA_LAND_VERTICES, NOAA_DANGERS = 584, 18  # of US4HA23M, within our sheet
LEVELS = (2, 5, 10, 15, 20)


def seconds(*arguments: object) -> float:
    return process_cost(
        [*LAYERMILL, "chart", "run", *arguments, "-o", scratch("chart.gpkg"), "--overwrite"], 2
    ).seconds


def maui() -> None:
    cell = data("chart/enc/US5HA24M")
    made = chart.run(cell, scale=80_000)
    found = made.summary()
    target("Maui soundings", found["soundings"], at_most=442)
    target("Maui labels overlapping", found["labels_overlapping"], at_most=0)
    target("Maui labels cut", found["labels_cut"], at_most=7)
    target("Maui representativeness, %", 100 * found["representativeness"], at_least=92)
    target("Maui assurance, %", 100 * found["assurance"], at_least=82.5)
    target("Maui land vertices", made.land.count_coordinates().sum(), at_most=1.5 * NOAA_LAND_VERTICES)
    target("Maui dangers", found["dangers"], at_most=1.5 * NOAA_DANGERS)
    target("Maui vertices", found["contour_vertices"], at_most=2000)
    target("Maui levels kept", len(found["levels"]), at_least=7)
    target("Maui water shoaled, %", 100 * found["water_shoaled"], at_most=5.6)
    target("Maui whole process, s", seconds(cell, "--scale", 80_000), at_most=DYER_MAUI_S / 4)


def sloehaven() -> None:
    survey = data("chart/survey/Sloehaven_10meter.csv.xz")
    made = chart.run(survey, scale=20_000, levels=LEVELS, crs=28992)
    comparison = made.audit.comparison
    depth, floor = comparison.seabed.features.depth, comparison.limit("min_depth", comparison.source_face)
    target(
        "Sloehaven unsafe soundings",
        sum(((depth <= level) & (floor >= level)).sum() for level in LEVELS),
        at_most=0,
    )
    target(
        "Sloehaven swallowed",
        sum(((depth > level) & (floor < level)).sum() for level in LEVELS),
        at_most=12_453,
    )
    target("Sloehaven vertices", made.summary()["contour_vertices"], at_most=1000)
    shown = cKDTree(comparison.chart.xy)
    spacing_mm = shown.query(shown.data, 2)[0][:, 1]
    blank_mm = shown.query(comparison.seabed.features.xy)[0]
    target("Sloehaven median spacing of soundings, mm", np.median(spacing_mm))
    target("Sloehaven distance to a sounding, 99th percentile, mm", np.percentile(blank_mm, 99))
    options = ("--scale", 20_000, "--levels", ",".join(map(str, LEVELS)), "--crs", "EPSG:28992")
    target("Sloehaven whole process, s", seconds(survey, *options), at_most=DYER_SLOEHAVEN_S / 5)


if __name__ == "__main__":
    maui()
    sloehaven()
