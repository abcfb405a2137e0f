"""Every real survey. A run returns only if its audit passes.

python -m benchmarks.chart.surveys
"""

import time
from typing import Any

from benchmarks.measuring import data
from layermill import chart

SURVEYS: dict[str, dict[str, Any]] = {
    "Sloehaven_10meter.csv.xz": {"scale": 20_000, "crs": 28992},
    "JD211_public_Release_1-4_UTM.bag": {"scale": 20_000, "levels": [51.5, 52, 52.5], "datum_shift": 0},
    "F00788_SR_8m.bag": {"scale": 10_000},
    "F00788_SR_8m.tif": {"scale": 10_000},
    "BlueTopo_BC25M26L_20221102b.tiff": {"scale": 1_000_000, "datum_shift": 0},
    "tiny_vr.bag": {"scale": 1000},
    "H12488_add_CS_input.000": {"scale": 40_000},
    "baja-bathymetry.csv.xz": {"scale": 3_000_000},
}

if __name__ == "__main__":
    print("| Survey | Scale 1: | Points | Shown | Overlapping | Cut | Assurance % | CPU s |")
    print("|---" * 8 + "|")
    for name, options in SURVEYS.items():
        start = time.process_time()
        found = chart.run(data("chart/survey", name), **options).summary()
        counts = ("scale", "source_soundings", "soundings", "labels_overlapping", "labels_cut")
        row = [name, *(f"{found[count]:,}" for count in counts), f"{100 * found['assurance']:.0f}"]
        print("|", " | ".join(row), f"| {time.process_time() - start:.1f} |", flush=True)
