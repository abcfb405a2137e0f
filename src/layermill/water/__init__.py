"""Rivers, canals and lakes from scanned historical maps (after Zhao et al. 2024)."""

from layermill.gis.verbs import attach_verbs

__getattr__, __dir__, __all__ = attach_verbs(
    __name__,
    submod_attrs={
        "api": ["change", "label", "run", "score", "train"],
        "change": ["Change"],
        "scoring": ["Score"],
        "prompts.prompt": ["Prompt"],
        "model": ["Model"],
        "labels": ["Labels"],
        "results": ["Water"],
        "sheet.palette": ["Cluster"],
    },
)
