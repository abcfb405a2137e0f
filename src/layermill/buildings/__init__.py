"""One clean footprint per building, from any high-resolution scene."""

from layermill.gis.verbs import attach_verbs

__getattr__, __dir__, __all__ = attach_verbs(
    __name__,
    submod_attrs={
        "api": ["change", "run", "score", "train"],
        "change": ["Change"],
        "model": ["Model"],
        "polygons.regularisation": ["regularise"],
        "results": ["Buildings"],
        "scoring": ["Score"],
    },
)
