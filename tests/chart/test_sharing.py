"""Threads, workers and archives give the same charts, and a bad file is never just left out."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from layermill import InputError, OptionError, chart
from layermill.chart.soundings import selection
from layermill.chart.source import geometry
from layermill.errors import Cancelled
from layermill.gis.files import Provenance
from layermill.gis.parallel.runner import Runner
from layermill.gis.resuming import Resuming


def content(made):
    return [layer.features.to_wkb().to_csv() for layer in made.layers().values()], made.summary()


@pytest.fixture
def surveys(seabeds, tmp_path):
    """Two that overlap, and between them a missing one and one whose sign is open."""
    paths = [tmp_path / f"{name}.xyz" for name in ("west", "missing", "mixed", "east")]
    for path, east_m in ((paths[0], 0), (paths[3], 400)):
        rows = seabeds.survey(lambda x, y: 1 + x / 50 + y / 200, spacing_m=30)
        np.savetxt(path, rows + np.array([east_m, 0, 0]), "%.2f")
    paths[2].write_text("10 20 -0.5\n11 21 4\n")
    return paths


def test_threads_do_not_change_a_chart(seabeds, monkeypatch):
    monkeypatch.setattr(geometry, "_FEWEST_VERTICES", 0)
    monkeypatch.setattr(geometry, "_POINTS_PER_TASK", 500)
    monkeypatch.setattr(selection, "_POINTS_A_WALK", 500)
    sources = [seabeds.harbour(), seabeds.survey(seabeds.hills(3))]
    one, three = (chart.run(sources, scale=10_000, crs=seabeds.crs, positive="down", jobs=n) for n in (1, 3))
    assert len(one.contours) > 5
    assert content(one) == content(three)


def test_one_chart_is_refused_with_every_bad_source_named(seabeds, surveys):
    with pytest.raises(InputError, match=r"(?s)2 of 4 sources.*missing.xyz: no such.*mixed.xyz: has 1 pos"):
        chart.run(surveys, scale=10_000, crs=seabeds.crs)


def test_an_archive_goes_on_past_bad_sources(seabeds, surveys, tmp_path):
    with ThreadPoolExecutor(2) as workers:
        archive = chart.run(surveys, scale=10_000, crs=seabeds.crs, each=True, executor=workers)
        with pytest.raises(OptionError, match="folder"):
            archive.save(tmp_path / "joint.gpkg")
        archive.save(tmp_path / "charts")
    assert set(archive.failures) == {"missing", "mixed"}
    assert sorted(file.name for file in (tmp_path / "charts").glob("*.gpkg")) == ["east.gpkg", "west.gpkg"]
    alone = chart.run(surveys[3], scale=10_000, crs=seabeds.crs)
    written = gpd.read_file(tmp_path / "charts/east.gpkg", layer="depth_areas")
    assert written.geom_equals_exact(alone.depth_areas, 0).all()
    assert chart.audit(tmp_path / "charts/east.gpkg", source=surveys[3], crs=seabeds.crs).passed


def blank_chart(cell, runner):
    return SimpleNamespace(doubt=0.0, summary=dict)


def test_a_resumed_archive_charts_again_only_the_cell_whose_update_changed(tmp_path):
    (cells := tmp_path / "cells").mkdir()
    for name in ("US5NORTH.000", "US5SOUTH.000", "US5SOUTH.001"):
        (cells / name).write_bytes(bytes(100))

    def rows(executor):
        return chart.Archive.of(cells, blank_chart, Provenance("chart run"), Runner(executor=executor)).rows()

    with pytest.raises(Cancelled), Resuming(tmp_path / ".kept") as executor:
        assert [row["error"] for row in rows(executor)] == [None, None]
        raise Cancelled
    (cells / "US5SOUTH.001").write_bytes(bytes(200))
    with Resuming(tmp_path / ".kept") as executor:
        rows(executor)
    assert executor.reused == 1


def test_an_archive_of_cells_from_the_command_line(cli, data, tmp_path):
    (cells := tmp_path / "cells").mkdir()
    (cells / "US5BOSDC.000").symlink_to(data / "chart/enc/US5BOSDC/US5BOSDC.000")
    (cells / "LOCKED.000").write_bytes(bytes(100))
    (cells / "ORPHAN.001").write_bytes(bytes(100))
    (cells / "torn.zip").write_bytes(b"PK")
    result = cli("chart", "run", cells, "--scale", 45_000, "--each", "-o", tmp_path / "charts", status=1)
    assert "3 of 4" in result.stderr
    rows = pd.read_csv(tmp_path / "charts/summary.csv").set_index("source")
    assert rows["error"].isna().to_dict() == {
        "LOCKED": False,
        "ORPHAN": False,
        "torn": False,
        "US5BOSDC": True,
    }
    assert 20 < len(gpd.read_file(tmp_path / "charts/US5BOSDC.gpkg", layer="dangers")) < 67  # the cell has 67


def test_looking_up_points_leaves_shared_polygons_unprepared():
    squares = shapely.box([0, 2], 0, [1, 3], 1)
    assert geometry.polygon_at(squares, np.array([[2.5, 0.5], [1.5, 0.5], [1, 1]])).tolist() == [1, -1, 0]
    assert geometry.touching_groups(np.append(squares, shapely.box(1, 1, 1.5, 2))).tolist() == [0, 1, 0]
    assert not shapely.is_prepared(squares).any()
