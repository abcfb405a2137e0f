import json

import numpy as np
import pytest
import shapely
from scipy.spatial import distance

from layermill import landuse, open_raster
from layermill.gis.parallel.runner import Runner
from layermill.landuse.classify.folds import BUFFER_PX, make_folds
from layermill.landuse.classify.samples import draw_samples
from layermill.learn.labels import read_labels


def validation_of(image, labels, **options):
    return landuse.train(image, labels=labels, **options).summary()["validation"]


def noisy(truth, spectra, noise=3):
    return np.array(spectra, float)[truth].transpose(2, 0, 1) + np.random.default_rng(0).normal(
        0, noise, (len(spectra[0]), *truth.shape)
    )


@pytest.mark.parametrize(("margin", "striped"), [(2, False), (2, True), (0, False)])
def test_validation_is_not_fooled_by_neighbouring_pixels(margin, striped):
    """Each field has its own colour and a class by lot, so nothing can be learned."""
    rng = np.random.default_rng(0)
    image = np.kron(rng.normal(0, 30, (3, 8, 8)), np.ones((12, 12))) + rng.normal(0, 1, (3, 96, 96))
    field = np.pad(np.ones((12 - 2 * margin,) * 2, int), margin)
    labels = np.kron(rng.permutation(64).reshape(8, 8) % 4 + 1, field)
    image[:, 6::12] *= np.nan if striped else 1
    validation = landuse.train(image, labels=labels).validation
    assert validation.unit == "polygons"
    assert validation.confusion.accuracy < 0.4


def test_scattered_labels_are_held_out_in_blocks_with_a_buffer(fields):
    raster = open_raster(fields.image)
    labels = read_labels(np.random.default_rng(0).integers(0, 3, (96, 96)), raster.grid)
    samples = draw_samples(labels, raster, Runner(), 0)
    xy = np.column_stack([samples.rows, samples.columns])
    folds = make_folds(samples, 4, 2, 0)
    assert not samples.by_polygon
    assert len({fold.held_out.tobytes() for fold in folds}) == 8
    for fold in folds:
        assert distance.cdist(xy[fold.train[::3]], xy[fold.held_out]).min() > BUFFER_PX


@pytest.mark.parametrize("method", ["auto", "forest"])
def test_no_figure_while_a_widespread_class_is_untested(fields, method):
    water = fields.labels["class"] == "water"
    labels = fields.labels[~water | (water.cumsum() == 1)]
    validation = validation_of(fields.image, labels, method=method)
    assert validation["overall_accuracy"] is validation["interval_95"] is None
    assert "water" in validation["reason"]
    (wanted,) = validation["needs_labels"]
    assert (wanted["class"], wanted["more_places"]) == ("water", 2)
    assert fields.names[int(wanted["y"]), int(wanted["x"])] == "water"
    assert not labels.intersects(shapely.Point(wanted["x"], wanted["y"])).any()


def test_three_points_a_class_give_a_figure_and_every_state_has_one_shape(fields):
    labels = fields.labels.groupby("class").head(3)
    points = validation_of(fields.image, labels.set_geometry(labels.centroid))
    assert points["overall_accuracy"] > 0.8
    assert points["kappa"] < points["overall_accuracy"]
    assert points["interval_95"][0] < 0.85
    for other in (
        validation_of(fields.image, labels.groupby("class").head(1)),
        validation_of(fields.image, labels, skip_validation=True),
    ):
        assert other["overall_accuracy"] is None
        assert other.keys() == points.keys()
        assert other["classes"][0].keys() == points["classes"][0].keys()
        json.dumps(other, allow_nan=False)


def test_easy_classes_with_many_labels_do_not_flatter_the_map():
    """Most of the ground is two classes that look the same, and most of the labels are of a small lake."""
    truth = np.kron(np.indices((8, 8)).sum(axis=0) % 2, np.ones((12, 12), int))
    labels = np.zeros_like(truth)
    labels[18::24, 6::12] = truth[18::24, 6::12] + 1
    truth[:12] = 2
    labels[1:11] = 3 * (np.arange(96) % 16 < 12)
    mapped = landuse.run(noisy(truth, [[50, 60], [50, 60], [10, 5]]), labels=labels)
    validation = mapped.model.validation
    true = np.mean(mapped.codes == truth + 1)
    assert validation.confusion.accuracy > true + 0.2
    assert true - 0.2 < validation.overall_accuracy < true + 0.05
    assert validation.interval[0] < true < validation.interval[1]


def test_one_large_patch_of_a_class_does_not_sink_the_figure():
    """The large patch has a look of its own, which is nearer to the other class than to its small ones."""
    looks = np.zeros((96, 96), int)
    looks[:, 48:] = 1
    looks[84:, 48:] = 2
    labels = np.zeros_like(looks)
    labels[4:76, 52:92] = 2
    labels[88:91, 54:57] = labels[88:91, 80:83] = 2
    labels[10:20, 10:20] = labels[40:50, 20:30] = labels[70:80, 10:20] = 1
    assert validation_of(noisy(looks, [[20, 20], [45, 45], [120, 120]]), labels)["overall_accuracy"] > 0.85


def test_a_labelled_class_keeps_its_polygon_and_a_thin_river_survives():
    """A wood differs little from far larger labelled fields, and a river is one pixel wide."""
    truth = np.zeros((128, 128), int)
    truth[90:110, 10:30] = 1
    truth[np.arange(128), 80 + (6 * np.sin(np.arange(128) / 12)).astype(int)] = 2
    labels = truth + 1
    labels[30:, 60:] = 0
    image = noisy(truth, [[60, 70, 90], [55, 66, 95], [40, 45, 30]], noise=7)
    codes = landuse.run(image, labels=labels, skip_validation=True).codes
    assert np.mean(codes[truth == 1] == 2) > 0.8
    assert np.mean(codes[30:][truth[30:] == 2] == 3) > 0.8
