"""The made-up maps: strokes against exact geometry, and labels against the ink in the picture."""

import numpy as np
import pytest
import shapely

from layermill.water.net import unet
from layermill.water.synthetic import paths, patterns, strokes
from layermill.water.synthetic.batches import Batches, window
from layermill.water.synthetic.canvas import Canvas, Chance
from layermill.water.synthetic.chips import Chip, draw_chip

SIDE = 160


def blank():
    return np.zeros((SIDE, SIDE), np.float32)


@pytest.mark.parametrize("width", [2, 5.5, 20])
def test_a_line_covers_its_buffer(width):
    points = np.array([(20.3, 30.1), (120.7, 61.2), (70.2, 130.9), (200.0, 141.0)])
    plate = blank()
    strokes.draw_line(plate, points, width)
    rows, columns = np.indices(plate.shape)
    distance = shapely.distance(shapely.LineString(points), shapely.points(columns, rows))
    assert (plate[distance < width / 2 - 0.51] == 1).all()
    assert (plate[distance > width / 2 + 0.51] == 0).all()
    on_plate = shapely.LineString(points).buffer(width / 2) & shapely.box(-0.5, -0.5, SIDE - 0.5, SIDE - 0.5)
    assert plate.sum() == pytest.approx(on_plate.area, rel=0.02)


def test_dashes_have_their_lengths():
    plate = blank()
    strokes.draw_line(plate, np.column_stack([np.arange(61.0), np.full(61, 9)]), 1, [12, 8])
    assert np.flatnonzero(plate[9] > 0.5).tolist() == [*range(13), *range(20, 33), *range(40, 53)]


def test_a_turned_box_has_its_area_and_centre():
    plate = strokes.filled(SIDE, strokes.boxes(np.array([(90.0, 60.0)]), np.array([(80.0, 40.0)]), 0.5))
    rows, columns = np.indices(plate.shape)
    assert plate.sum() == pytest.approx(80 * 40, rel=0.03)
    assert [np.average(axis, weights=plate) for axis in (columns, rows)] == pytest.approx([90, 60], abs=0.2)


def test_distance_to_a_round_shore():
    radius = np.hypot(*(np.indices((SIDE, SIDE)) - 80))
    error = patterns.signed_distance(radius < 50) - (50 - radius)
    assert np.abs(error[radius > 5]).max() < 1


def test_noise_has_unit_variance():
    assert Canvas(0, SIDE).noise(4).std() == pytest.approx(1, abs=0.1)


def test_a_seed_fixes_the_chip():
    first, again, other = (draw_chip(seed, SIDE) for seed in (5, 5, 6))
    assert np.array_equal(first.image, again.image)
    assert np.array_equal(first.labels, again.labels)
    assert not np.array_equal(first.image, other.image)


@pytest.mark.parametrize("process", ["colour", "tinted", "black"])
def test_stream_labels_lie_on_the_ink(process):
    chips = [draw_chip(seed, 256, process=process) for seed in range(12)]
    brightness = np.array([chip.image.mean(axis=2) for chip in chips])
    streams = np.array([chip.labels == unet.STREAM for chip in chips])
    shifts = [(down, across) for down in range(-2, 3) for across in range(-2, 3)]
    assert min(shifts, key=lambda shift: brightness[np.roll(streams, shift, (1, 2))].mean()) == (0, 0)


def test_a_black_sheet_has_no_blue_and_says_so():
    def blue_shares(chips):
        # Not against the paper: on yellow paper, a scanner's white lid would count as blue.
        return [np.mean(chip.image @ (-1, 0, 1) > 80) for chip in chips]

    black, colour = (
        [draw_chip(seed, SIDE, process=each) for seed in range(8)] for each in ("black", "colour")
    )
    assert all(chip.black_streams for chip in black)
    assert max(blue_shares(black)) < 0.002 < max(blue_shares(colour))


def test_a_line_stops_where_it_meets_another():
    taken = blank()
    taken[:, [3, 70, 120]] = 1
    course = np.column_stack([np.arange(150.0), np.full(150, 9)])
    assert paths.until(taken, course)[-1].tolist() == [70, 9]


def test_a_lane_joins_its_villages():
    lane = paths.linking(Chance(0, SIDE), np.array([10, 20]), np.array([150, 90]), 0.5)
    assert lane[[0, -1]] == pytest.approx(np.array([(10, 20), (150, 90)]), abs=2)


def test_a_window_moves_image_and_labels_together():
    labels = (Chance(0, 256).noise(40) > 0).astype(np.uint8)
    chip = Chip(np.dstack([labels * 255] * 3), labels, np.ones(3), False)
    for seed in range(20):
        cut = window(Chance(seed, 96), chip)
        assert np.mean((cut.image[..., 0] > 127) == cut.labels) > 0.98


def test_batches_are_laid_out_as_the_network_takes_them():
    rgb, paper, black, labels = Batches(size=3, side=64, first=2)(0)
    for given, example in zip((rgb, paper, black), unet.EXAMPLE, strict=True):
        assert (len(given), given.shape[1], given.dtype) == (3, example.shape[1], example.dtype)
    assert 0.3 < rgb.max() <= 1
    assert labels.shape == (3, 64, 64)
