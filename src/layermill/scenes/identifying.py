"""Match described photos with a model's references, and place them."""

import numpy as np
import pandas as pd

from layermill.scenes.matching.confidence import novelty_neighbours, novelty_of
from layermill.scenes.model import Model
from layermill.scenes.photos.places import apart_m, on_sphere_m

#: A photo's GPS contradicts its match beyond twice the site's radius and this much more.
_GPS_SLACK_M = 500


def identify(model: Model, descriptors: np.ndarray, top: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Each photo's label, confidence, `known`, novelty and matches; and the matches as positions."""
    references = model.references
    matches = model.matcher.match(model.matcher.embed(descriptors), model.embedded, references.classes, top)
    similarities = model.method.appearance(descriptors) @ model.appearance.T
    novelty = novelty_of(similarities, novelty_neighbours(references.classes)).astype(float)
    confidence = model.calibration.confidence(matches.evidence, matches.chosen, novelty)
    columns = {
        "label": np.array(references.labels, object)[matches.chosen],
        "confidence": confidence.astype(float).round(6),
        "known": model.calibration.known(novelty),
        "novelty": novelty.round(5),
    }
    for rank, (nearest, distance) in enumerate(zip(matches.nearest.T, matches.distances.T, strict=True), 1):
        columns[f"match_{rank}"] = references.photos["file"].iloc[nearest].to_numpy()
        columns[f"match_{rank}_label"] = references.photos["label"].iloc[nearest].to_numpy()
        columns[f"match_{rank}_distance"] = distance.astype(float).round(4)
    return pd.DataFrame(columns), matches.nearest


def locate(model: Model, photos: pd.DataFrame) -> pd.DataFrame:
    """The position that each photo's label implies, and whether its measured position disagrees."""
    places = pd.DataFrame(model.places, model.references.labels, ["lon", "lat", "radius_m"])
    implied = places.reindex(photos["label"].where(photos["known"].fillna(True))).set_axis(photos.index)
    distance = pd.Series(apart_m(on_sphere_m(photos), on_sphere_m(implied)), photos.index)
    conflict = (distance > 2 * implied["radius_m"] + _GPS_SLACK_M).astype("boolean").where(distance.notna())
    inferred = implied.round({"lon": 7, "lat": 7, "radius_m": 0}).add_prefix("inferred_")
    return inferred.assign(gps_distance_m=distance.round(), gps_conflict=conflict)
