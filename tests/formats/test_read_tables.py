"""Tables of text, as people save them."""

import numpy as np
import pytest

from surfrecon import InputError, InputWarning, read_points

pytestmark = pytest.mark.filterwarnings("error")

_random = np.random.default_rng(0)
DIRECTIONS = _random.normal(size=(80, 3))
DIRECTIONS /= np.linalg.norm(DIRECTIONS, axis=1, keepdims=True)
POINTS = (2 * DIRECTIONS + [512345, 4212345, -1]).round(3)
COLORS = _random.integers(0, 256, (80, 3))
CELLS = {
    **dict(zip("xyz", np.char.mod("%.3f", POINTS.T), strict=True)),
    **dict(zip("uvw", np.char.mod("%.6f", DIRECTIONS.T), strict=True)),
    **dict(zip("UVW", np.char.mod("%.6f", 5 * DIRECTIONS.T), strict=True)),
    **dict(zip("rgb", COLORS.T.astype(str), strict=True)),
    **dict(zip("RGB", (257 * COLORS.T).astype(str), strict=True)),
    **dict(zip("123", np.char.mod("%.5f", COLORS.T / 255), strict=True)),
    "i": _random.integers(0, 256, 80).astype(str),
    "I": _random.integers(-2047, 9000, 80).astype(str),
    "f": np.char.mod("%.4f", _random.random(80)),
    "k": _random.integers(1, 4, 80).astype(str),
    "n": np.arange(1, 81).astype(str),
    "a": ["255"] * 80,
    "p": [f"P{index}" for index in range(80)],
    "d": ["ground", "old oak tree", "", "kerb"] * 20,
    "t": ["2024-03-15 10:41:07"] * 80,
    "e": [""] * 80,
}


def table(layout="xyz", delimiter=" "):
    """Rows of the columns that the letters of `layout` pick from CELLS."""
    rows = zip(*(CELLS[letter] for letter in layout), strict=True)
    return "".join(delimiter.join(row) + "\n" for row in rows)


def grouped(delimiter, marks):
    text = "".join(delimiter.join(f"{value:,.3f}" for value in row) + "\n" for row in POINTS)
    return text.translate(str.maketrans(",.", marks))


def with_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


@pytest.fixture
def read(tmp_path):
    def read(text, name="scan.txt", encoding="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_points(tmp_path / name, **options)

    return read


SAME_POINTS = {
    "plain": table(),
    "commas": table(delimiter=","),
    "commas and blanks": table(delimiter=", "),
    "tabs": table(delimiter="\t"),
    "tabs as padding": table(delimiter="\t\t"),
    "bars": table(delimiter=" | "),
    "decimal commas": table(delimiter=";").replace(".", ","),
    "decimal commas and blanks": table().replace(".", ","),
    "decimal commas and tabs": table(delimiter="\t").replace(".", ","),
    "quoted": '"' + table(delimiter='","').replace("\n", '"\n"')[:-1],
    "quoted decimal commas": '"' + table("xyz", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    "thousands": grouped("\t", ",."),
    "German thousands": grouped(";", ".,"),
    "French thousands": grouped("\t", " ,"),
    "Swiss thousands": grouped(";", "'."),
    "typeset minus": table().replace("-", "−"),
    "CRLF": table().replace("\n", "\r\n"),
    "CR": table().replace("\n", "\r"),
    "CRLF twice converted": table().replace("\n", "\r\r\n"),
    "Ctrl-Z": table() + "\x1a",
    "no last line end": table().rstrip(),
    "blank rows": "\n \n" + with_line(table(delimiter=","), 9, ",,\n\n  ") + "\n\n",
    "remarks": "# 1.5 2.5 3.5\n" + with_line(table(), 9, "// moved the tripod"),
    "remarks after rows": table().replace("\n", " # checked\n", 5),
    "titles": "Survey 2024 03 15\nOrigin 100.0 200.0 0.0\n\n" + table(),
    "many titles": "note: not a point\n" * 300 + table(),
    "title over a header": "Yard, north side,,\n,,\nX,Y,Z\n" + table(delimiter=","),
    "separator hint": "sep=;\nx;y;z\n" + table(delimiter=";"),
    "footer": table() + "-----\nEND\n80 points\n",
    "count": "80\n" + table(),
    "repeated header": with_line("x y z\n" + table(), 40, "x y z"),
    "another order": "Z,X,Y\n" + table("zxy", ","),
    "remarked header": "# z x y\n" + table("zxy"),
    "labelled header": "# columns: z x y\n" + table("zxy"),
    "header unlike the rows": "//Z,X,Y\n" + table("zxy"),
    "units": "Z (m) X (m) Y (m)\n" + table("zxy"),
    "row of units": "z;x;y\nm;m;m\n" + table("zxy", ";"),
    "survey": "Point,Northing,Easting,Elevation,Description\n" + table("nyxzd", ","),
    "survey in blanks": "P N E Z D\n" + table("nyxzd"),
    "data frame": ",y,x,z\n" + table("nyxz", ","),
    "nameless data frame": "0,1,2\n" + table(delimiter=","),
    "ParaView": '"k","Points:0","Points:1","Points:2"\n' + table("kxyz", ","),
    "unknown name for z": "x,y,depth\n" + table(delimiter=","),
    "names": table("pxyz"),
    "struck-out row": with_line(table("pxyz"), 4, "#P9 1.5 2.5 3.5"),
    "times": table("txyz", ","),
    "empty columns": table("exyzee", ";"),
    "intensity": table("xyzI"),
    "title with numbers": "Station 1.5 2.5\n" + table(),
    "footer with numbers": table() + "Total 80 points in 2 scans\n",
    "R": '"z" "x" "y"\n"' + table("nzxy").replace(" ", '" ', 1),
    "quote left open": "x,y,z,note\n" + table("xyzp", ",").replace("P", '"P'),
    "note of two lines": "x,y,z,note\n" + table("xyzp", ",").replace("P7\n", '"a\nb"\n'),
}


@pytest.mark.parametrize("name", SAME_POINTS)
def test_a_table_reads_like_a_clean_one(read, name):
    cloud = read(SAME_POINTS[name])
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert (cloud.normals, cloud.colors, cloud.dropped) == (None, None, 0)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    cloud = read("Relevé\ny;x;z\n" + table("yxz", ";"), encoding=encoding)
    np.testing.assert_array_equal(cloud.points, POINTS)


@pytest.mark.parametrize(
    "extra",
    [
        *("uvw", "UVW", "rgb", "RGB", "123", "rgbuvw", "uvwrgb", "123uvw", "Irgb", "frgb"),
        *("rgbf", "rgba", "rgbkk", "iuvw", "Irgbuvw", "fuvwrgb"),
    ],
)
def test_normals_and_colours_are_told_apart_by_their_values(read, extra):
    cloud = read(table("xyz" + extra))
    np.testing.assert_array_equal(cloud.points, POINTS)
    if "u" in extra.lower():
        np.testing.assert_allclose(cloud.normals, DIRECTIONS, atol=2e-6)
    else:
        assert cloud.normals is None
    np.testing.assert_array_equal(cloud.colors, COLORS if set(extra) & set("rR1") else None)


def test_mixed_delimiters_do_not_make_points_of_colours(read):
    rows = zip(table().splitlines(), table("rgb", ",").splitlines(), strict=True)
    cloud = read("\n".join(map(",".join, rows)))
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.colors, COLORS)


def test_a_header_names_normals_colours_and_classes(read):
    header = "Blue,Green,Red,Normal X,Normal Y,Normal Z,Classification,X,Y,Z\n"
    cloud = read(header + table("bgrUVWkxyz", ","))
    np.testing.assert_array_equal(cloud.colors, COLORS)
    np.testing.assert_allclose(cloud.normals, DIRECTIONS, atol=1e-6)
    np.testing.assert_array_equal(cloud.classes, CELLS["k"].astype(int))


def test_a_grid_of_whole_numbers_is_not_taken_for_point_numbers(read):
    grid = np.array([(x, y, x * y / 8) for x in range(9) for y in range(9)])
    cloud = read("".join(f"{x:g} {y:g} {z} 17\n" for x, y, z in grid))
    np.testing.assert_array_equal(cloud.points, grid)


def test_point_numbers_are_skipped_with_a_warning(read):
    with pytest.warns(InputWarning, match="point number.*--columns"):
        np.testing.assert_array_equal(read(table("nxyzd", ",")).points, POINTS)


def test_colour_beside_an_intensity_on_its_scale_is_guessed_aloud(read):
    with pytest.warns(InputWarning, match="ambiguous.*column 5.*--columns"):
        np.testing.assert_array_equal(read(table("xyzirgb")).colors, COLORS)
    with pytest.warns(InputWarning, match="ambiguous.*column 4"):
        np.testing.assert_array_equal(read(table("xyzgggi")).colors, COLORS[:, [1, 1, 1]])
    np.testing.assert_array_equal(read(table("xyzrgbi"), columns="x,y,z,r,g,b").colors, COLORS)


@pytest.mark.parametrize("extra", ["123f", "f123", "uvw123f"])
def test_fractions_that_were_bytes_are_the_colours(read, extra):
    np.testing.assert_array_equal(read(table("xyz" + extra)).colors, COLORS)


def test_with_no_other_evidence_fractional_colours_come_before_a_fourth_value(read):
    values = _random.random((80, 4))
    text = "".join(" ".join(map(str, row)) + "\n" for row in np.hstack([POINTS, values]))
    with pytest.warns(InputWarning, match="ambiguous.*column 4"):
        np.testing.assert_array_equal(read(text).colors, np.rint(255 * values[:, :3]))


def test_a_first_column_that_may_be_a_time_is_remarked_on(read):
    with pytest.warns(InputWarning, match="if it is a time"):
        assert read(table("nxyz").replace(" 512", ".5 512")).points[0, 0] == 1.5


def test_a_first_point_is_not_taken_for_a_nameless_header(read):
    assert len(read("0,1,2\n3,4,5\n")) == len(read("0 1 2\n3.5 4.5 5.5\n")) == 2


def test_normals_under_unknown_names(read):
    cloud = read("X,Y,Z,I,J,K\n" + table("xyzuvw", ","))
    np.testing.assert_allclose(cloud.normals, DIRECTIONS, atol=2e-6)
    assert read("X,Y,Z,I,J,K\n" + table("xyzkkk", ",")).normals is None


def test_intensity_and_returns_are_not_colours(read):
    with pytest.warns(InputWarning, match="left out.*--columns"):
        assert read(table("xyzikk")).colors is None


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (table("xyz" + "f" * 40), "x,y,z"),
        (table("kixyz"), ["_", "_", "x", "y", "z"]),
        (table("fpxyz"), "_ _ X Y Z"),
        ("y,x,depth\n" + table("yxz", ","), "y,x,z"),
        ("y x z\n" + table("yxzff"), "y,x,z"),
        ("lat,lon,alt\n" + table("yxz", ","), "y,x,z"),
    ],
    ids=["grid", "position", "words", "half a header", "short header", "degrees"],
)
def test_ambiguous_columns_are_refused_until_named(read, text, columns):
    with pytest.raises(InputError, match="--columns"):
        read(text)
    np.testing.assert_array_equal(read(text, columns=columns).points, POINTS)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("x,y", "lacks z"),
        ("x,y,z,r,g", "lacks b"),
        ("x,x,y,z", "repeated name 'x'"),
        ("x,y,z,q", "name 'q'"),
        ("_,x,y,z", "names 4 columns, but it has 3"),
        ([0, 1, 2], "must be names"),
    ],
)
def test_bad_columns(read, columns, message):
    with pytest.raises(InputError, match=message):
        read(table(), columns=columns)


def test_rows_that_are_not_finite_are_counted(read):
    holes = "nan,1,2\n1,-inf,2\n1,,2\n-1.#IND00,1,2\n#DIV/0!,1,2\n1,2,N/A"
    cloud = read(with_line(table(delimiter=","), 7, holes))
    np.testing.assert_array_equal(cloud.points, POINTS)
    assert cloud.dropped == 6


FAULTS = {
    "line 31 has 2 columns": with_line(table(), 31, "1.5 2.5"),
    "line 1 has 2 columns": with_line(table(), 1, "1.5 2.5"),
    "line 31 has 4 columns": with_line(table(), 31, "1.5 2.5 3.5 4.5"),
    "line 31 has 1 column ": with_line(table(), 31, "15"),
    "line 81 has 1 column ": table() + "5123",
    "line 1: '2.O' is not a number": with_line(table(), 1, "1.5 2.O 3.5"),
    "line 5: 'oops' is not": with_line(table(), 5, "oops 2.5 3.5"),
    "line 1: .* is not a number": table("xyzuvw").replace(" ", "m ", 999),
    "line 9: '1.234' is ambiguous": with_line(table("xyz", ";").replace(".", ","), 9, "1.234;2;3"),
    "decimal marks": table(delimiter=",").replace(".", ","),
    "both separators": "10,05,20,50,30,25\n11,75,21,50,31,25\n",
    "Esri grid": "ncols 3\nnrows 80\ncellsize 1\n" + table(),
    "2 columns of numbers": table("xy"),
    "truncated: it ends at line 81, after 80 of the 90": "90\n" + table(),
    "no points": "x,y,z\n",
    "no points with finite": "nan nan nan\n",
    "binary data": "\0\1\2" * 99,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(read, message):
    with pytest.raises(InputError, match=f"scan.txt: .*{message}"):
        read(FAULTS[message])


def test_quoted_text_is_short_and_escaped(read):
    with pytest.raises(InputError, match=r"line 3: '\\x1b\[2J") as error:
        read(with_line(table(), 3, "\x1b[2J" + "z" * 5000 + " 1 2"))
    assert len(str(error.value).partition("line 3")[2]) < 100


def test_line_numbers_hold_across_blocks(read):
    long = "x y z\n" + table() * 400
    assert len(read(long)) == 32_000
    with pytest.raises(InputError, match="line 30000 has 2"):
        read(with_line(long, 30_000, "1.5 2.5"))


def test_pts_has_a_count_for_each_scan_and_intensity_before_colour(read):
    text = with_line("30\n" + table("xyzirgb"), 32, "50")
    cloud = read(text, "SCAN.PTS")
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal(cloud.colors, COLORS)
    with pytest.raises(InputError, match="79 of the 80"):
        read(text.rstrip().rpartition("\n")[0], "cut.pts")


def test_pts_scans_may_differ_in_their_columns(read):
    text = "80\n" + table("xyzi") + "80\n" + table("xyzirgb")
    cloud = read(text, "a.pts")
    np.testing.assert_array_equal(cloud.points, np.vstack([POINTS, POINTS]))
    np.testing.assert_array_equal(cloud.colors[80:], COLORS)
    with pytest.raises(InputError, match="line 100 has 2"):
        read(with_line(text, 100, "1.5 2.5"), "a.pts")


def test_a_suffix_may_name_the_columns(read):
    assert read("1 2 3 1 0 0\n4 5 6 0 1 0\n", "a.xyzrgb").colors[0].tolist() == [255, 0, 0]
    assert read("1 2 3 1 0 0\n4 5 6 0 1 0\n", "a.xyzn").normals[0].tolist() == [1, 0, 0]
