import gzip

import numpy as np
import pandas as pd
import pyproj
import pytest

from layermill import InputError
from layermill.gis.files import Provenance
from layermill.gis.vector.points_file import read_points_file
from layermill.gis.vector.tables import X_Y, read_table, write_table

COLUMNS = {**X_Y, "depth": ("z",)}
VALUES = [[1.5, 2.25, -3.0], [1000.0, 5.5, 12.345]]


def read(tmp_path, text, encoding="utf-8", **options):
    (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_table(path, COLUMNS, numbers=COLUMNS, **options)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,depth\n1.5,2.25,-3\n1000,5.5,12.345\n",
        "\ufeffX;Y;Depth (m)\r\n1,5;2,25;-3\r\n1000;5,5;12,345\r\n",
        "Survey of 2020, north part\n\nZ\tNorthing\tEasting\n-3\t2.25\t1.5\n\n\t\t\n12.345\t5.5\t1000\n",
        'x,y,depth,note\n"1,5","2,25",-3,"a, b"\n1000,"5,5","12,345",\n',
        " x   y  depth\n 1.5  2.25  -3\n1000  5.5  12.345",
        "x , y , depth\n1.5 , 2.25 , −3\n1e3 , 5.5 , 12.345\n",
        "x,y,depth\n１．５,2.25,－３\n1000,5.5,12.345\n",
        "1.5,2.25,-3,\n1000,5.5,12.345,\n",
        "# no header\n1.5 2.25 -3\n1000 5.5 12.345\n",
        "1,5;2,25;-3\n1000;5,5;12,345\n",
        "x;y;depth\n1,5;2,25;-3\n1\xa0000;5,5;12,345\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text, headerless=True)[list(COLUMNS)].to_numpy().tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x;y;depth\n1;2;1,234\n", "line 2.*decimals or thousands"),
        ("x;y;depth\n1,5;2,5;1.234\n", "decimals or thousands"),
        ("x,y,depth\n1,5,2,25,3\n", "do not fit its header"),
        ("x,y,depth\n1,2,3\n\n1,2,deep\n", "line 4.*'deep'"),
        ("x,y,depth\n1,2,\n", "line 2.*is empty"),
        ("a,b,c\n1,2,3\n", "no header row"),
        ("x,y,depth,Depth\n1,2,3,4\n", "several columns"),
        ("x,y,depth\n", "no rows"),
        ("", "no header row"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, headerless=True)


def test_other_encodings_must_be_named(tmp_path):
    with pytest.raises(InputError, match="`encoding`"):
        read(tmp_path, "x,y,depth,名\n1,2,3,林地\n", "gbk")
    assert read_table(tmp_path / "table.csv", COLUMNS, encoding="gbk")["名"].tolist() == ["林地"]


def test_a_packed_table(tmp_path):
    (path := tmp_path / "survey.csv.gz").write_bytes(gzip.compress(b"x,y,depth\n1,2,3\n"))
    assert read_table(path, COLUMNS, numbers=COLUMNS)["depth"].tolist() == [3]


def test_written_text_is_never_a_formula(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "@x", "-2.5", "林地"], "value": [-1, 2, 3, 4]})
    write_table(tmp_path / "out.csv", table, Provenance.of("test"), overwrite=False)
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == [
        "name,value",
        "'=1+1,-1",
        "'@x,2",
        "-2.5,3",
        "林地,4",
    ]


def test_a_mutated_points_file_reads_or_fails_cleanly(tmp_path):
    clean = b"#CRS: EPSG:32650\nmapX,mapY,sourceX,sourceY,enable\n"
    clean += b"10,20,0,-0,1\n30,20,9,-0,1\n10,5,0,-7,1\n1,1,1,1,0\n"
    (path := tmp_path / "sheet.points").write_bytes(clean)
    assert read_points_file(path).world.tolist() == [[10, 20], [30, 20], [10, 5]]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(150):
        mutated = bytearray(clean)
        mutated[rng.integers(len(clean))] = rng.integers(256)
        path.write_bytes(mutated)
        try:
            assert np.isfinite(read_points_file(path).world).all()
        except InputError as error:
            refused += "sheet.points" in str(error)
    assert refused > 50


@pytest.mark.parametrize(
    "header", ["# x y depth error", "x (m) y (m) depth (m) error", "%x y depth [m] error", "// X Y Z E"]
)
def test_a_comment_mark_or_a_unit_shifts_no_column(tmp_path, header):
    table = read(tmp_path, f"{header}\n1.5 2.25 -3 0.1\n1000 5.5 12.345 0.2\n")
    assert table[list(COLUMNS)].to_numpy().tolist() == VALUES


@pytest.mark.parametrize(
    "text", ["Point ID x y depth error\n7 1 2 3 0.1\n", "id x y depth error\n1 2 3 0.1\n"]
)
def test_spaced_values_that_do_not_fill_the_columns_are_refused(tmp_path, text):
    with pytest.raises(InputError, match="line 2: has fewer values"):
        read(tmp_path, text)


def test_a_damaged_workbook_is_refused(tmp_path):
    (tmp_path / "points.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read_table(tmp_path / "points.xlsx", X_Y)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "gbk"])
@pytest.mark.parametrize("by_spreadsheet", [False, True])
def test_a_points_file_from_any_system(tmp_path, encoding, by_spreadsheet):
    first = f"#CRS: {pyproj.CRS(32650).to_wkt()}"
    assert "°" in first
    first = '"{}",,,'.format(first.replace('"', '""')) if by_spreadsheet else first
    (path := tmp_path / "a.points").write_text(f"{first}\nmapX,mapY,sourceX,sourceY\n1,2,3,-4\n", encoding)
    points = read_points_file(path)
    assert (points.crs.to_epsg(), points.world.tolist()) == (32650, [[1, 2]])


@pytest.mark.parametrize("rows", [0, 1, 50_001])
@pytest.mark.parametrize("odd", [0.0, np.nan, -np.inf, 5e-324, 1.7e308])
def test_written_numbers_read_back_exactly(tmp_path, rows, odd):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=rows) * 10.0 ** rng.integers(-30, 30, rows)
    wide[::7] = odd
    columns = {
        "first": wide,
        "id": rng.integers(-(2**62), 2**62, rows),
        "=面积": rng.random(rows, np.float32),
    }
    table = pd.DataFrame(columns | {"whole": np.ones(rows), "last": wide[::-1]})
    write_table(tmp_path / "out.csv", table, Provenance.of("test"), overwrite=False)
    cells = pd.read_csv(tmp_path / "out.csv", encoding="utf-8-sig", dtype=object)
    found = cells.astype(dict(zip(cells, table.dtypes, strict=True)))
    pd.testing.assert_frame_equal(found, table.rename(columns={"=面积": "'=面积"}), check_exact=True)
    assert b"null" not in (tmp_path / "out.csv").read_bytes()
