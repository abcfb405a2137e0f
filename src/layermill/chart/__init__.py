"""Generalise soundings and depth contours together, and prove that the result is safe."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "verbs": ["run", "audit", "train"],
        "result": ["Chart"],
        "verdict": ["Audit"],
        "archives": ["Archive"],
    },
)
