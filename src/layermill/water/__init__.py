"""Rivers, canals and lakes from scanned historical maps (after Zhao et al. 2024)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "changes": ["WaterChange"],
        "comparison": ["change"],
        "extraction": ["run"],
        "labelling": ["label"],
        "model": ["Model"],
        "palette": ["Cluster"],
        "prompts": ["Prompt"],
        "result": ["Water"],
        "scoring": ["score"],
        "training": ["train"],
    },
)
