"""One clean footprint per building, from any high-resolution scene."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "changes": ["Changes", "change"],
        "extraction": ["run"],
        "model": ["Model", "open_model"],
        "outlines": ["regularise"],
        "result": ["Buildings"],
        "scoring": ["Scores", "score"],
        "training": ["train"],
    },
)
