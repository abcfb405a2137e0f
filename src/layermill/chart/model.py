"""The learned policy of `method="learned"`, and its model file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from layermill.chart.joint.actions import Action, Policy
from layermill.chart.joint.state_images import CHANNELS, SIDE_MM
from layermill.gis.files import Provenance
from layermill.learn.modelfile import Arrays, Header, StoredModel, rebuilding
from layermill.report.figures import curves
from layermill.report.page import Page
from layermill.report.result import Result

SHIPPED_POLICY = Path(__file__).with_name("policy.safetensors")


@dataclass(frozen=True, repr=False, eq=False)
class Model(StoredModel, Result):
    """A value network that estimates the reward of each action at a bend. Open one with `Model.load`.

    Attributes
    ----------
    weights : dict of ndarray
        The network, as the model file stores it.
    scores : dict
        The number of `samples`, and for `train` and `test` the mean `reward`, `best_reward` and `rmse`.
    provenance : Provenance
        What it was made from.
    curve : ndarray or None
        Rows of steps, train reward and test reward. A model from a file has none.
    """

    workflow: ClassVar[str] = "chart"
    title: ClassVar[str] = "Chart policy"

    weights: Arrays
    scores: dict[str, Any]
    provenance: Provenance
    curve: np.ndarray | None = None
    _policies: dict[Any, Policy] = field(default_factory=dict, init=False)

    def policy(self, device: str = "auto") -> Policy:
        """Return the network, ready to choose actions. It is built once for each device, and needs torch."""
        from layermill.chart.joint.value_network import LearnedPolicy
        from layermill.nets.devices import choose_device

        chosen = choose_device(device)
        if chosen not in self._policies:
            with rebuilding(self.path or "the model"):
                self._policies[chosen] = LearnedPolicy.from_arrays(self.weights, chosen)
        return self._policies[chosen]

    def pack(self) -> tuple[Header, Arrays]:
        settings = {"side_mm": SIDE_MM, "actions": [action.name.lower() for action in Action]}
        header = Header(self.workflow, "learned", list(CHANNELS), scores=self.scores, settings=settings)
        return header, self.weights

    @classmethod
    def unpack(cls, header: Header, arrays: dict[str, np.ndarray], provenance: Provenance) -> Self:
        return cls(arrays, header.scores, provenance)

    def headline(self) -> dict[str, Any]:
        return self.scores

    def picture(self) -> Any:
        if self.curve is None:
            return None
        steps, on_train, on_test = self.curve.T
        return curves(steps, {"train": on_train, "test": on_test}, "Steps", "Mean reward of the action taken")

    def describe(self, page: Page) -> Page:
        page.facts({"Samples": self.scores.get("samples")})
        if self.curve is not None:
            page.figure(self.picture(), "The curve jumps after each third, where new samples join.")
        rows = [(part, *self.scores[part].values()) for part in ("train", "test") if part in self.scores]
        return page.table(["Samples", "Mean reward", "Best possible", "RMS error"], rows)
