"""Outlines and bends never uncover any shoal."""

import numpy as np
import pytest
import shapely

from layermill import chart
from layermill.chart.contours.channels import reopen_channels
from layermill.chart.contours.envelopes import Band
from layermill.chart.contours.outlines import outline
from layermill.chart.joint.bends import EditableContours
from layermill.chart.source.geometry import linework


def test_a_circle_gets_a_tight_polygon_around_it():
    circle = 10 * np.exp(2j * np.pi * np.arange(400) / 400)
    drawn = shapely.Polygon(outline(circle, 0.27, 0.8).view(float).reshape(-1, 2))
    sides = len(drawn.exterior.coords) - 1
    assert drawn.covers(shapely.Polygon(circle.view(float).reshape(-1, 2)))
    assert 12 <= sides <= 30
    assert drawn.area < 1.01 * 100 * sides * np.tan(np.pi / sides)  # the least that so many sides can take


def test_only_deep_bends_can_be_cut_and_not_around_an_obstacle():
    x = np.linspace(0, 24, 49)
    wave = np.array(
        [shapely.LineString(np.column_stack([x, 0.4 * np.sin(x * np.pi / 4)]))]
    )  # shoal to the north
    contours = EditableContours(wave, linework([shapely.Point(10, 0.2).buffer(0.01)]))
    bends = [bend for bend in contours.bends() if bend.area_mm2 > 0.5]
    assert [(contours.xy[bend.apex, 0], bend.deep) for bend in bends] == [
        (2 + 4 * n, n % 2 == 0) for n in range(6)
    ]
    patches = contours.patches([contours.whole(bend) for bend in bends])
    assert [patch is not None for patch in patches[1:]] == [False, False, False, True, False]
    assert patches[4].area == pytest.approx(0.4 * 8 / np.pi, rel=0.1)


def test_a_channel_is_reopened_without_setting_its_shoals_adrift():
    water, wall = shapely.box(0, 0, 40, 30), shapely.box(17, -1, 23, 31)
    rocks = shapely.buffer(shapely.points([(20, 12), (20, 15), (20, 18)]), 0.4)
    must = shapely.union_all([wall - shapely.box(0, 9, 40, 21), *rocks])
    envelopes = reopen_channels([Band(wall, must)], water, 1)
    assert envelopes.generalised[0].covers(must)
    assert shapely.get_num_geometries(water - envelopes.generalised[0]) == 1
    assert shapely.get_num_geometries(envelopes.generalised[0]) == 2


def turns_in_degrees(lines):
    sides = [np.diff(shapely.get_coordinates(line).view(complex).ravel()) for line in lines]
    return np.degrees(np.abs(np.concatenate([np.angle(run[1:] / run[:-1]) for run in sides])))


def test_smooth_contours_have_rounder_corners_and_take_no_more_water(seabeds):
    rows = seabeds.survey(seabeds.hills(0))
    plain, smooth = (
        chart.run(rows, scale=5000, crs=seabeds.crs, positive="down", smooth=flag) for flag in (False, True)
    )
    sharp, gentle = (np.percentile(turns_in_degrees(made.contours.geometry), 90) for made in (plain, smooth))
    assert gentle < 0.8 * sharp < 55
    assert smooth.summary()["water_shoaled"] <= plain.summary()["water_shoaled"]


def test_the_contour_round_a_least_depth_is_an_oval_and_no_rectangle(seabeds):
    rows = seabeds.survey(lambda x, y: np.where(np.hypot(x - 300, y - 300) < 5, 45.0, 60.0), jitter=0)
    (ring,) = chart.run(rows, scale=20_000, crs=seabeds.crs).contours.geometry
    assert turns_in_degrees([ring]).max() < 70
    assert shapely.Polygon(ring).area < 0.85 * ring.envelope.area
