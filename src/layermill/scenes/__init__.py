"""Trace field photos to their site or habitat, and put them on the map."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "estimators": ["Gist", "LMNN", "SampleWeightedLMNN"],
        "model": ["Model"],
        "found": ["Found"],
        "scoring": ["Score", "score"],
        "verbs": ["run", "train"],
    },
)
