"""Train the policy that comes with layermill, on three cells that `paper` does not score.

python -m benchmarks.chart.train_shipped
"""

from benchmarks.measuring import data, scratch
from layermill import chart
from layermill.chart.model import SHIPPED_POLICY

CELLS = {"US4HA23M": 200_000, "US4MD81M": 160_000, "US5WA22M": 37_500}

if __name__ == "__main__":
    trained = chart.train([data("chart/enc", cell) for cell in CELLS], scale=list(CELLS.values()), steps=450)
    trained.save(SHIPPED_POLICY, overwrite=True)
    trained.report().save(scratch("policy.html"), overwrite=True)
    print(trained.summary(), trained.curve.round(4), sep="\n")
