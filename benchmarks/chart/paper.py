"""The paper's comparison on a gentle, a steep and a complex seabed. The shipped policy has seen none of them.

python -m benchmarks.chart.paper
"""

import time
from functools import partial

from benchmarks.chart import baselines
from benchmarks.measuring import data
from layermill.chart.contours.locks import Locks
from layermill.chart.joint.actions import Policy, Step
from layermill.chart.joint.draft import ASSURANCE, Draft
from layermill.chart.loading import load_seabed
from layermill.chart.model import SHIPPED_POLICY, Model
from layermill.chart.results import Audit
from layermill.chart.source.features import Features
from layermill.chart.source.seabed import Seabed
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner

SEABEDS = {"gentle": ("US5MD1MC", 32_000), "steep": ("US5HA24M", 37_500), "complex": ("US5HA57M", 30_000)}


def ours(seabed: Seabed, policy: Policy | None) -> Features:
    draft = Draft(seabed, Locks(), Runner())
    return draft.features(draft.select(policy, ASSURANCE, Runner())).map_coordinates(seabed.sheet.to_ground)


def main() -> None:
    methods = {
        "independent": baselines.independent,
        "conflict avoidance": baselines.conflict_avoidance,
        "coordinated selection": baselines.coordinated_selection,
        "ours without the actions": partial(ours, policy=None),
        "learned": partial(ours, policy=Model.load(SHIPPED_POLICY).policy()),
        "joint": partial(ours, policy=Step.rewards),
    }
    print("| Seabed | Method | Soundings | Cut | Deepened cm | Shoals missed | Contradictions ", end="")
    print("| Representativeness % | Shoal bias m | Coordination % | CPU s |")
    print("|---" * 11 + "|")
    for kind, (cell, scale) in SEABEDS.items():
        seabed = load_seabed(data("chart/enc", cell), scale, None, {}, Runner())
        for name, method in methods.items():
            start = time.process_time()
            made = method(seabed)
            seconds, audited = time.process_time() - start, Audit.of(made, seabed, Provenance(name))
            found, vetoes = audited.measures, audited.vetoes
            missed = vetoes["triangle_test"] + vetoes["edge_test"] + vetoes["missing_least_depth"]
            row = (
                *(kind, name, found["soundings"], found["labels_cut"], f"{found['deepened_length_cm']:.2f}"),
                *(missed, vetoes["contradiction"], f"{100 * found['representativeness']:.2f}"),
                *(f"{found['shoal_bias_m']:.2f}", f"{100 * found['coordination']:.1f}", f"{seconds:.1f}"),
            )
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
