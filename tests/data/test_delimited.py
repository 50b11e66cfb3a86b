import bz2
import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fwfm_keras as fk

COLUMNS = {"click": "token", "site": "token", "user id": "token", "price": "number"}
HEADER = "click,site,user id,price\n"
ROWS = "1,café,007,1234.5\n0,NA,12,\n0,,12,-0.25\n"
CLEAN = HEADER + ROWS
EXPECTED = {
    "click": ["1", "0", "0"],
    "site": ["café", "NA", ""],
    "user id": ["007", "12", "12"],
    "price": [1234.5, None, -0.25],
}
SEMICOLONS = CLEAN.replace(",", ";")

fuzz = settings(
    derandomize=True,
    max_examples=150,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "double colons": CLEAN.replace(",", "::"),
    "Hive's delimiter": CLEAN.replace(",", "\x01"),
    "aligned": ' click site  "user id" price\n  1  café  007 1234.5 \n0 NA\t12 NA\n0 "" 12 -0.25\n',
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "ids as floats": CLEAN.replace(",12,", ",12.0,"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "quotes": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "padded quotes": CLEAN.replace("café", '"café"').replace(",", ", "),
    "header's case": "Click , SITE,User_Id ,Price\n" + ROWS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n,\n"),
    "title": 'Clicks, by "site"\nExported:,2024\n,,,\n' + CLEAN,
    "title like a name": "click\n\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty last column": CLEAN.replace("\n", ",\n"),
    "files joined": CLEAN.replace("0,NA", "\ufeff" + HEADER + "0,NA"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_files_as_people_save_them(read, content):
    assert read(content, COLUMNS, label="click") == EXPECTED


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    assert read(CLEAN.encode(encoding), COLUMNS, encoding=encoding) == EXPECTED
    with pytest.raises(fk.InputError, match=r"line [12] is not utf-8 text.*data.encoding"):
        read(CLEAN.encode(encoding), COLUMNS)


def test_a_file_without_a_header(read):
    options = {"columns": tuple(COLUMNS), "label": "click"}
    assert read(ROWS, COLUMNS, **options) == EXPECTED
    assert read(CLEAN, COLUMNS, **options) == EXPECTED
    unlabelled = "".join(line[2:] for line in ROWS.splitlines(keepends=True))
    assert read(unlabelled, {"site": "token"}, **options) == {"site": EXPECTED["site"]}
    with pytest.raises(fk.InputError, match=r"no header.*data.columns"):
        read(ROWS, COLUMNS)
    with pytest.raises(fk.InputError, match=r"has 4 columns, but `data.columns` names 2"):
        read(ROWS, {"a": "token"}, columns=("a", "b"))


def test_a_value_that_equals_a_name_does_not_make_a_header(read):
    found = read("1,click,x\n0,view,y\n", {"event": "token"}, columns=("click", "event", "site"))
    assert found == {"event": ["click", "view"]}


def test_a_row_with_every_field_missing_is_still_scored(read):
    columns = {"a": "token", "b": "token"}
    assert read("a,b\nx,y\n,\nz,\n", columns) == {"a": ["x", "", "z"], "b": ["y", "", ""]}
    assert read('a\nx\n\n""\nz\n', {"a": "token"}) == {"a": ["x", "", "", "z"]}


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("a,note\nx,1\n,\nz,2\n", None, ["x", "", "z"]),
        ("a,click\nx,1\n,\n,\n", None, ["x", "", ""]),
        ("a\tnote\n\t\nx\t1\n\n  \na\tnote\nz\t2\n", None, ["", "x", "z"]),
        ("a\nx\na\n\nz\n", None, ["x", "a", "", "z"]),
        ("a\nNew York\nSan Jose\nLas Vegas\n", None, ["New York", "San Jose", "Las Vegas"]),
        ("a\nx|y\ny|z\n", None, ["x|y", "y|z"]),
        ("\nx\n\nz\n", ("click", "a"), ["", "x", "", "z"]),
        ("x y\ny z\n", ("a",), ["x y", "y z"]),
    ],
)
def test_each_row_to_be_scored_is_kept(read, content, columns, expected):
    assert read(content, {"a": "token"}, label="click", columns=columns) == {"a": expected}


def test_scoring_keeps_empty_rows_beside_the_label(write, gather):
    columns, options = {"click": "token"}, fk.data.ReadOptions(label="click")
    batches = fk.data.read(write("a,click\nx,1\n,\n"), columns, options, for_scoring=True)
    assert gather(batches) == {"click": ["1", ""]}


def test_a_short_row_of_delimiters_is_not_dropped_from_scoring(read):
    with pytest.raises(fk.InputError, match="line 3: expected 3 cells, found 2"):
        read("a,b,c\nx,y,z\n,\n", {"a": "token"})


@pytest.mark.parametrize(
    ("mark", "option"),
    [("||", "||"), ("\x02", r"\x02"), ("\x01", r"\001"), ("¦", "¦"), ("::", None)],
)
def test_a_named_delimiter_may_stand_inside_quotes(read, mark, option):
    content = f'a{mark}b\n"x{mark}y"{mark}z\n'
    found = read(content, {"a": "token", "b": "token"}, delimiter=option)
    assert found == {"a": [f"x{mark}y"], "b": ["z"]}


@pytest.mark.parametrize("mark", ["::", "\x01", "   "])
def test_other_delimiters_without_a_header(read, mark):
    content = "1,7,a\n0,8,b\n".replace(",", mark)
    assert read(content, {"z": "token"}, columns=("x", "y", "z")) == {"z": ["a", "b"]}
    with pytest.raises(fk.InputError, match="Name its 3 columns"):
        read(content, {"z": "token"})


@pytest.mark.parametrize(("text", "value"), [("1,234", 1.234), ("1.234", 1234)])
def test_an_ambiguous_number_is_never_guessed(read, text, value):
    columns = {"x": "number"}
    with pytest.raises(fk.InputError, match=r"line 2, column 'x'.*data.decimal"):
        read(f"n;x\n1;{text}\n", columns)
    assert read(f"n;x\n1;{text}\n", columns, decimal=",")["x"] == [pytest.approx(value)]
    assert read(f"n;x\n1;{text}\n2;0,5\n", columns)["x"] == [pytest.approx(value), 0.5]


def test_ids_with_a_decimal_comma(read):
    found = read("id;tags\n7,0;7,0\n;1,2\n", {"id": "token", "tags": "token"})
    assert found == {"id": ["7", ""], "tags": ["7,0", "1,2"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,1,ten", "line 107, column 'price': 'ten' is not a number"),
        ("1,a,1,inf", "line 107, column 'price': 'inf' is infinite"),
        ('1,a,1,"0,5"', "line 107, column 'price'.*with '.' as the decimal mark"),
        ("1,a,b,1,2", "line 107: expected 4 cells, found 5"),
        ("1,a", "line 107: expected 4 cells, found 2: '1', 'a'"),
        ('1,a,1,"2', "line 107: a cell starts with a quote that is not closed"),
        ('1,5" x,1,"2', "line 107: a cell starts with a quote that is not closed"),
        ('1,"a,1,2\n0,"b,1,2', "line 107: a cell starts with a quote that is not closed"),
    ],
)
def test_a_bad_row_is_named_by_its_line(read, small_blocks, row, message):
    content = "Title\n" + HEADER + "0,a,1,2.5\n" * 100 + '\n,,,\n0,"two\nlines",1,2\n'
    with pytest.raises(fk.InputError, match="log.csv, " + message):
        read(content + row + "\n0,a,1,2\n", COLUMNS)


def test_quotes_can_be_plain_text(read):
    assert read('a\tb\n"x\t5" y\n', {"a": "token"}, quoting=False) == {"a": ['"x']}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff \n\n", "is empty"),
        (CLEAN.replace("site", "sites"), "no column 'site'. Did you mean 'sites'"),
        (CLEAN.replace("\n", ",site\n"), "more than one column named 'site'"),
        (ROWS + CLEAN, "header is on line 4, but the lines above it look like data"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
        ("," * 20_000 + "\n", "more columns than the limit"),
        (HEADER + "x" * 9_000_000, "line 2 is over the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_files(read, content, message):
    with pytest.raises(fk.InputError, match=f"log.csv.*{message}"):
        read(content, COLUMNS)


@fuzz
@given(
    rows=st.lists(
        st.lists(st.text('aé ,;\t|"\n\u2028\\', max_size=12), min_size=2, max_size=2), min_size=1
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back(read, small_blocks, rows, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([["x", "y"], *rows])
    expected = {name: [row[at].strip(" \t\n") for row in rows] for at, name in enumerate("xy")}
    assert read(text.getvalue(), {"x": "token", "y": "token"}) == expected


@fuzz
@given(
    start=st.sampled_from([b"", b"x,y\n", b"1 1:1\n"]),
    pieces=st.lists(
        st.sampled_from([*(bytes([b]) for b in b'xy01,;\t"\n\r :.#-\0\xff'), b"\xef\xbb\xbf"])
    ),
    columns=st.sampled_from(
        [{"x": "token", "y": "number"}, {"x": "number"}, {"features": "token"}]
    ),
    names=st.sampled_from([None, ("x", "y")]),
)
def test_any_bytes_give_rows_or_a_message(read, start, pieces, columns, names):
    try:
        outcome = read(start + b"".join(pieces), columns, columns=names)
    except fk.InputError as error:
        outcome = str(error)
    assert "log.csv" in outcome or list(outcome) in ([], list(columns))
