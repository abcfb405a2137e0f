"""Object-based land-use classification."""

from layermill.gis.verbs import attach_verbs

__getattr__, __dir__, __all__ = attach_verbs(
    __name__,
    submod_attrs={
        "object_verbs": ["segment", "scales", "features"],
        "api": ["train", "run", "sample", "score", "change"],
        "results": ["LandUse"],
        "objects": ["Segments", "Scales", "ObjectFeatures"],
        "model": ["Model"],
        "sampling": ["Sample"],
        "scoring": ["Score"],
        "change": ["Change"],
        "labelling": ["Labelling", "Mark"],
        "classify.estimator": ["ObjectClassifier"],
    },
)
