"""Every cell at 2.5 and 5 times its scale, beside double buffering and the independent method.

python -m benchmarks.chart.cells [CELL...]
"""

import sys

from benchmarks.chart import baselines
from benchmarks.measuring import data, target
from layermill import chart

SCALES = {
    "US5HA24M": 15_000,
    "US4HA23M": 80_000,
    "US5MD1MC": 12_000,
    "US4MD81M": 80_000,
    "US5HA57M": 15_000,
    "US5WA22M": 15_000,
    "US5BOSDC": 12_000,
}


def compare(cell: str, scale: int) -> None:
    made = chart.run(data("chart/enc", cell), scale=scale)
    found, seabed = made.summary(), made.audit.comparison.seabed
    buffered, apart = (
        chart.Audit.of(other, seabed, made.provenance).measures
        for other in (baselines.double_buffering(seabed, 2.0), baselines.independent(seabed))
    )
    name, count = f"{cell} 1:{scale:,}", max(found["soundings"], 1)
    target(
        f"{name} soundings (independent: {apart['soundings']}, {apart['labels_cut']} cut)", found["soundings"]
    )
    target(f"{name} labels overlapping, %", 100 * found["labels_overlapping"] / count, at_most=1)
    target(f"{name} labels cut, %", 100 * found["labels_cut"] / count, at_most=10)
    target(
        f"{name} vertices, % of the source's",
        100 * found["contour_vertices"] / found["source_contour_vertices"],
        at_most=25,
    )
    target(
        f"{name} water shoaled, %",
        100 * found["water_shoaled"],
        at_most=round(100 * buffered["water_shoaled"], 2),
    )
    target(
        f"{name} representativeness, %",
        100 * found["representativeness"],
        at_least=round(100 * apart["representativeness"], 2),
    )


if __name__ == "__main__":
    for cell in sys.argv[1:] or SCALES:
        for factor in (2.5, 5):
            compare(cell, round(factor * SCALES[cell]))
