"""Trace field photos to their site or habitat, and put them on the map."""

from layermill.gis.verbs import attach_verbs

__getattr__, __dir__, __all__ = attach_verbs(
    __name__,
    submod_attrs={
        "api": ["group", "run", "score", "train"],
        "groups": ["Groups"],
        "labelling": ["Labelling"],
        "matching.estimators": ["Gist", "LMNN", "SampleWeightedLMNN"],
        "model": ["Model"],
        "results": ["Predictions"],
        "scoring": ["Score"],
    },
)
