"""Generalise soundings and depth contours together, and prove that the result is safe."""

from layermill.gis.verbs import attach_verbs

__getattr__, __dir__, __all__ = attach_verbs(
    __name__,
    submod_attrs={
        "api": ["run", "audit", "compare", "train"],
        "results": ["Chart", "Audit"],
        "archive": ["Archive"],
        "change": ["Differences"],
        "model": ["Model"],
    },
)
