import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from file_samples import (
    CSV,
    LABELS,
    NAMES,
    VALUES,
    assert_clean,
    read,
    refusal,
)

import cvxclass as cc

BODY = CSV.partition("\n")[2]
SEMICOLONS = CSV.replace(",", ";")
GERMAN = SEMICOLONS.replace(".", ",")
FRAME = pd.DataFrame(VALUES, columns=NAMES).assign(kind=LABELS)

SAME_TABLE = {
    "clean": CSV,
    "semicolons": SEMICOLONS,
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "spaces": CSV.replace(",", " "),
    "aligned": FRAME.to_string(index=False),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands points": GERMAN.replace("1250", "1.250").replace("1500", "1.500"),
    "thousands commas": CSV.replace("1250.5", '"1,250.5"').replace("1500", '"1,500"'),
    "thousands spaces": GERMAN.replace("12100", "12\u00a0100"),
    "typographic minus": CSV.replace("-", "−"),
    "byte-order mark": "\ufeff" + CSV,
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "stray spaces": CSV.replace(",", " , ").replace("\n", " \n"),
    "empty rows": "\n" + CSV.replace("\n", "\n\n  \n,,,\n"),
    "title": "Fruit, weighed in 2024\n\n" + CSV,
    "padded title": "Fruit;;;\n;;;\n" + GERMAN,
    "export details": "Exported,2024-01-05 12:30\nRows,4\n" + CSV,
    "title with a time": "Exported 12:30\n" + CSV,
    "Excel's hint": "sep=;\r\n" + GERMAN,
    "trailing delimiters": CSV.replace("\n", ",\n"),
    "trailing delimiters below the header": CSV.replace("r\n", "r,\n").replace("m\n", "m,\n"),
    "empty first column": "".join("," + line for line in CSV.splitlines(keepends=True)),
    "pandas' index": FRAME.to_csv(),
    "pandas' index, saved twice": FRAME.rename_axis("Unnamed: 0").to_csv(),
    "R's row names": FRAME.set_axis([1, 2, 3, 4]).to_csv(sep=" ", index_label=False),
    "commented header": "# " + CSV,
    "commented header and spaces": "# " + CSV.replace(",", " "),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_way_to_save_a_table_gives_the_same_data(tmp_path, form):
    X, y = read(tmp_path, SAME_TABLE[form])
    assert_clean(X, y)
    assert y.name == "kind"


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "Fruit\n" + BODY,
        GERMAN.partition("\n")[2],
        "# weighed in 2024\n# by us\n" + BODY.replace(",", " "),
    ],
)
def test_without_a_header_the_first_row_is_data(tmp_path, text):
    assert_clean(*read(tmp_path, text), names=["column 1", "column 2", "column 3"])


@pytest.mark.parametrize("index", [True, False])
def test_pandas_numbered_columns_are_names(tmp_path, index):
    for last in ("kind", 3):
        text = FRAME.set_axis([0, 1, 2, last], axis=1).to_csv(index=index)
        assert_clean(*read(tmp_path, text), names=["0", "1", "2"])


def test_row_names_become_the_index(tmp_path):
    for index in ([7, 2, 9, 0], list("abcd")):
        X, y = read(tmp_path, FRAME.set_axis(index).to_csv())
        assert list(X.index) == list(y.index) == index


@pytest.mark.parametrize("label", ["kind", "KIND", " Kind ", 2, "2", -3, np.int64(2)])
def test_the_label_is_a_name_in_any_case_or_a_number(tmp_path, label):
    text = FRAME[["length", "kind", "mass", "count"]].to_csv(index=False)
    assert_clean(*read(tmp_path, text, label))


def test_an_exact_name_wins_over_another_letter_case(tmp_path):
    assert read(tmp_path, "y,Y,z\n1,2,3\n4,5,6\n", "Y")[1].tolist() == [2, 5]


def test_ignored_columns_are_left_out(tmp_path):
    text = FRAME.assign(note=["", "bruised", "", ""]).rename_axis("id").to_csv()
    assert_clean(*read(tmp_path, text, ignore=["ID", -1]))


def test_truth_values_are_ones_and_zeros(tmp_path):
    X, y = read(tmp_path, "a,y\nTrue,TRUE\nFALSE,FALSE\n")
    assert (X["a"].tolist(), y.tolist()) == ([1, 0], ["TRUE", "FALSE"])


def labelled(labels):
    return "x,y\n" + "".join(f"{at}.5,{label}\n" for at, label in enumerate(labels))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["+1", "-1"], [1, -1]),
        (["1.0", "0.5"], [1.0, 0.5]),
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["01", "1", "02"], ["01", "1", "02"]),
        (["1", "2", "3+"], ["1", "2", "3+"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
        (["caf\u00e9 ", " cafe\u0301", "thé"], ["café", "café", "thé"]),
        (['"a, b"', "=1+1", "not spam"], ["a, b", "=1+1", "not spam"]),
    ],
)
def test_labels_keep_their_type_and_spelling(tmp_path, written, expected):
    labels = read(tmp_path, labelled(written))[1].tolist()
    assert labels == expected
    assert list(map(type, labels)) == list(map(type, expected))


@pytest.mark.parametrize(
    "written", [["1", "0", "1.0"], ["1", "0", "NA"], ["a", "b", "A"], ["a", "b", "#N/A"]]
)
def test_doubtful_labels_are_refused_or_taken_as_written(tmp_path, written):
    message = refusal(tmp_path, labelled(written))
    assert "row 4" in message.lower()
    assert "column 2 ('y')" in message
    assert "text_labels=True" in message
    assert read(tmp_path, labelled(written), text_labels=True)[1].tolist() == written


SPECTRA = "400,410,kind\n" + "1,2,a\n3,4,b\n" * 3


@pytest.mark.parametrize(
    ("text", "named", "options", "first_row"),
    [
        ('a,y\n"1,500",p\n2,q\n', "decimal='.'", {"decimal": "."}, [1500]),
        ('a,y\n"1,500",p\n2,q\n', "decimal=','", {"decimal": ","}, [1.5]),
        ("a;y\n1.500;p\n2;q\n", "decimal=','", {"decimal": ","}, [1500]),
        ("a;b;y\n1.500;2,5;p\n2;1;q\n", "decimal=','", {"decimal": ","}, [1500, 2.5]),
        (SPECTRA, "header=1", {"header": 1}, [1, 2]),
        ("2019,2020,y\n1,2,0\n3,4,1\n", "header=1", {"header": 1}, [1, 2]),
        (SPECTRA, "header=False", {"header": False}, [400, 410]),
        ("Size,Size,Tree\na,b,y\n1,2,p\n3,4,q\n", "header=ROW", {"header": 2}, [1, 2]),
        ("u,v,b\np,r,2\nq,s,4\nq,r,5\n", "label=COLUMN", {"label": 1}, [0, 2]),
        ("day,a,y\n2024-01-02,1,p\n2024-01-03,3,q\n", "ignore=1", {"ignore": 1}, [1]),
        (",a,y\n0,5,p\n0,3,q\n", "ignore=1", {"ignore": 1}, [5]),
        ("-29,2 0\n65,5 1\n", "delimiter=' '", {"delimiter": " "}, [-29.2]),
        ("-0,7 1,1 a\n0,4 5,3 b\n", "delimiter=' '", {"delimiter": " "}, [-0.7, 1.1]),
        ("a:b:y\n1:2:p\n3:4:q\n", "delimiter=", {"delimiter": ":"}, [1, 2]),
        ("a,y\n1,é\n".encode("cp1252"), "encoding='cp1252'", {"encoding": "cp1252"}, [1]),
        ("a\ty\n1\té\n".encode("utf-16"), "encoding='utf-16'", {"encoding": "utf-16"}, [1]),
    ],
)
def test_the_remedy_in_a_message_works(tmp_path, text, named, options, first_row):
    assert named in refusal(tmp_path, text)
    assert read(tmp_path, text, **options)[0].iloc[0].tolist() == first_row


@pytest.mark.parametrize("row", ["{k}.5,{kind},{kind}", "{kind},{kind},{kind}"])
def test_rows_of_types_or_units_never_become_a_class(tmp_path, row):
    body = "".join(row.format(k=k, kind="pq"[k % 2]) + "\n" for k in range(12))
    text = f"a,b,kind\nc,d,d\n,,class\n{body}"
    assert "ignore_rows=[2, 3]" in refusal(tmp_path, text, drop_missing=True)
    X, y = read(tmp_path, text, ignore_rows=[2, 3])
    assert (X.shape, y.tolist()) == ((12, 2), list("pq") * 6)
    assert "as ignored, row 2, row 3" in X.attrs["summary"]


def test_a_row_of_sizes_or_of_totals_can_be_left_out(tmp_path):
    assert "ignore_rows=1 for neither" in refusal(tmp_path, "4,3,pear,plum\n" + BODY * 3)
    names = ["column 1", "column 2", "column 3"]
    assert_clean(*read(tmp_path, "4,3,pear,plum,fig\n" + BODY, ignore_rows=1), names=names)
    assert_clean(*read(tmp_path, CSV + "Total,14331.5,1515,,\n", ignore_rows=6))


def test_single_quotes_are_no_part_of_a_name(tmp_path):
    assert_clean(*read(tmp_path, "'length','mass','count','kind'\n" + BODY, "kind"))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(("sep", "decimal"), [",.", ",,", ";,", "\t,", " ."])
def test_a_table_wider_than_the_samples_that_show_its_dialect(tmp_path, sep, decimal, quoting):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 150)).round(2)).add_prefix("g ")
    text = frame.assign(kind=list("ab") * 3).to_csv(sep=sep, decimal=decimal, quoting=quoting)
    assert read(tmp_path, text)[0].equals(frame)


def test_naming_the_label_settles_a_header_of_numbers(tmp_path):
    assert list(read(tmp_path, SPECTRA, "Kind")[0].columns) == ["400", "410"]


@pytest.mark.parametrize("cell", ["inf", "1e999", "9 kg", "1_0", '"9,5"', "2²"])
def test_a_bad_cell_is_named_by_its_line_and_column(tmp_path, cell):
    text = "Fruit\n\n" + CSV.replace("980.25", cell)
    assert refusal(tmp_path, text).startswith("Row 5, column 2 ('mass'): ")


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (CSV.replace("12,plum", "12,"), "Cells are missing in 1 of 4 rows: 1 in column 4"),
        (CSV.replace("12,plum", "12"), "Cells are missing in 1 of 4 rows: 1 in column 4"),
        (CSV.replace("12,plum", "12,plum,x"), "Row 3 has more cells"),
        (CSV.replace("12,p", '12,"p').replace("0,pear", '0,pear"'), "Row 3, column 4: a quote"),
        (CSV.replace("12,plum", '12,"plum'), "The file is not a readable table"),
        (CSV + CSV, "Row 1 has 'kind', which is also a label"),
        (CSV.replace(",kind", ""), "Column 1 has no name (the header is one cell short)"),
        ("a,b,y\n1,5,2,5,p\n3,5,4,5,q\n", "Row 2 has more cells than the table's 3"),
        # A faulty first row must not pass for a header or a title.
        (BODY.replace("5.1", "?"), "Cells are missing in 1 of 4 rows"),
        ("NA,NA,NA,pear\n" + BODY, "Row 1 has 'pear', which is also a label"),
        ("5.1,pear\n" + BODY, "Row 1 has 'pear' above numbers"),
        ("5.1\n" + BODY, "Cells are missing in 1 of 5 rows"),
        ("5.1;2;3;pear\n" + BODY, "Row 2 has more cells than the table's 1"),
        ("", "The file has no rows of data"),
        ("a,b,y\n", "The file has no rows of data"),
        ("1\n2\n", "Row 1 has fewer than two columns"),
        (gzip.compress(CSV.encode(), mtime=0)[:-20], "The file is not a readable compressed file"),
    ],
)
def test_no_row_is_lost_or_guessed_at(tmp_path, text, start):
    assert refusal(tmp_path, text).startswith(start)


def test_faults_far_below_the_first_rows_are_found(tmp_path):
    top = "a;;b;y\n" + "1,5;;2;p\n" * 30_000
    assert refusal(tmp_path, top + "1;;2.5;q\n").startswith("Row 30002, column 3 ('b'): '2.5'")
    assert refusal(tmp_path, top + "1;7;2;q\n").startswith("Cells are missing in 30,000 of")
    X, _ = read(tmp_path, "a;y\n" + "1;p\n" * 30_000 + "2,5;q\n")
    assert X["a"].sum() == 30_002.5


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ({"label": "sort"}, "The columns are 'length', 'mass', 'count', 'kind'"),
        ({"label": 0}, "count from 1"),
        ({"label": 5}, "count from 1"),
        ({"label": 1.0}, "name or number"),
        ({"label": 4, "ignore": 4}, "ignored column"),
        ({"header": 0}, "False for no header"),
        ({"ignore_rows": "2"}, "ignore_rows"),
        ({"header": 99}, "header=99 is an empty row"),
        ({"ignore_rows": [2, 6]}, "ignore_rows=6 is past the last row, which is row 5"),
        ({"decimal": ";"}, "decimal must be one of"),
        ({"delimiter": ";;"}, "one ASCII character"),
        ({"encoding": "klingon"}, "is unknown"),
        ({"sheet": "a"}, "does not apply"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, options, part):
    assert part in refusal(tmp_path, CSV, **options)


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        cc.read_data(tmp_path / "absent.csv")


def random_table(rng):
    """The text of a table in a random dialect, with the values and labels that it holds."""
    n, d = rng.integers(2, 30), rng.integers(1, 6)
    values = rng.normal(size=(2 * n, d)) * 10.0 ** rng.integers(-2, 5, d)
    digits = rng.choice([0, 1, 2, 4, 17])
    values = values if digits == 17 else values.round(digits)
    classes = [[0, 1], [-1, 1], ["a", "b"], ["not spam", "it's spam"], ["x, y", "é;"]]
    labels = classes[rng.integers(len(classes))] * n
    frame = pd.DataFrame(values if digits else values.astype(int)).add_prefix("f").assign(y=labels)
    header = bool(rng.integers(2))
    delimiter = rng.choice(list(",;\t| "))
    text = frame.to_csv(
        sep=delimiter,
        # Without a header, "1,5 2" could be split at either mark.
        decimal=rng.choice(list(".,")) if header or delimiter != " " else ".",
        header=header,
        index=header and bool(rng.integers(2)),
        quoting=csv.QUOTE_ALL if rng.random() < 0.3 else csv.QUOTE_MINIMAL,
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    return text, values, labels


def test_random_tables_come_back_to_the_last_bit(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(120):
        text, values, labels = random_table(rng)
        X, y = read(tmp_path, text, keep=-1 - values.shape[1])
        assert np.array_equal(X, values), text
        assert y.tolist() == labels, text


def test_a_table_from_numpy_savetxt(tmp_path):
    table, file = np.c_[np.random.default_rng(1).normal(size=(6, 3)), [1, -1] * 3], io.BytesIO()
    np.savetxt(file, table)
    assert np.array_equal(np.column_stack(read(tmp_path, file.getvalue())), table)
