import geopandas as gpd
import numpy as np
import pytest
import shapely

from layermill import landuse, open_raster
from layermill.errors import InputError
from layermill.landuse import sample
from layermill.landuse.labelling import Mark, uncovered


@pytest.fixture(scope="module")
def session():
    return landuse.Labelling(sample.IMAGE, scale=[25, 50, 100])


@pytest.fixture(scope="module")
def marks(session):
    """Objects of two levels, under some of the sample's labels."""
    labels = gpd.read_file(sample.LABELS).groupby("class").head(4)
    places = open_raster(sample.IMAGE).grid.shapes_to_pixels(labels.geometry.to_numpy(), labels.crs)
    return [
        Mark(session.outline(int(name == "trees"), *place.centroid.coords[0]), name)
        for place, name in zip(places, labels["class"], strict=True)
    ]


def test_the_map_and_accuracy_are_those_of_run(session, marks, tmp_path):
    session.save_labels(tmp_path / "labels.gpkg", labels := session.labels(marks))
    whole = landuse.run(sample.IMAGE, labels=tmp_path / "labels.gpkg", method="forest", scale=session.scales)
    assert np.array_equal(session.classify(labels).codes, whole.codes)
    assert session.validate(labels).summary() == whole.model.validation.summary()


def test_an_outline_holds_exactly_its_object(session):
    ids = session.hierarchy.ids(2)[:, :]
    largest = ids == np.bincount(ids.ravel()).argmax()
    rows, columns = np.indices(ids.shape) + 0.5
    outline = session.outline(2, columns[largest][0], rows[largest][0])
    assert np.array_equal(shapely.contains_xy(outline, columns, rows), largest)
    assert session.outline(2, -0.5, 3) is None


def test_the_least_certain_objects_are_unlabelled_and_doubtful(session, marks):
    mapped = session.classify(session.labels(marks))
    doubts = session.least_certain(mapped, marks, 1)
    assert len(doubts) == 5
    for doubt in doubts:
        inside = shapely.contains_xy(doubt.shape, *(np.indices(mapped.codes.shape)[::-1] + 0.5))
        assert mapped.confidence[inside].mean() < np.percentile(mapped.confidence, 10)
    after = session.least_certain(mapped, [*marks, Mark(doubts[0].shape, "road")], 1)
    assert after[:4] == doubts[1:]


def test_later_marks_cut_into_earlier_ones():
    marks = [
        Mark(shapely.box(0, 0, 4, 4), "a"),
        Mark(shapely.box(0, 0, 1, 1), "b"),
        Mark(shapely.box(2, 0, 4, 4), None),
    ]
    assert [(mark.name, mark.shape.area) for mark in uncovered(marks)] == [("a", 7), ("b", 1)]


def test_one_class_is_not_enough(session, marks):
    with pytest.raises(InputError, match="two classes"):
        session.classify(session.labels(marks[:1]))
