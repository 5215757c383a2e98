"""Which column is the label, which are features, and which are neither."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from file_samples import CSV, LABELS, LIBSVM, NAMES, VALUES, assert_clean, read, refusal, workbook
from scipy.io import savemat

import cvxclass as cc
from cvxclass.io import limits

SIX = "1,5,a\n2,1,a\n3,4,a\n4,2,b\n5,5,b\n6,1,b\n"
RNG = np.random.default_rng(0)
BASE = pd.DataFrame(RNG.normal(size=(30, 2)).round(2), columns=["u", "v"])
KIND, CODES = ["a"] * 15 + ["b"] * 15, RNG.permutation(30) * 977 + 10_000


def table(header=True, **columns):
    return pd.DataFrame(columns).to_csv(index=False, header=header)


def with_first(name, cells):
    return table(name is not None, **{name or "": cells}, **BASE, kind=KIND)


@pytest.mark.parametrize("name", ["id", "row.names", "User ID", "PassengerId", "t", None])
def test_an_identifier_does_not_separate_the_classes(tmp_path, name):
    X, y = read(tmp_path, (f"{name},size,kind\n" if name else "") + SIX)
    # At w = 1/2, b = -3/2: 1/8 + slacks of 0, 2, 1/2, 1/2, 2 and 0.
    solution = cc.SoftMarginPrimal().solve(X, y)
    assert solution.objective == pytest.approx(5.125)
    assert (solution.predict(X) != y).sum() == 2
    assert "Left out: column 1" in X.attrs["summary"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Sample code number", CODES // 2000),
        ("Sample Number", np.arange(30) % 15),
        ("customer_id", [f"c{code}" for code in CODES]),
        ("n", RNG.permutation(30)),
        ("name", [f"P{code}" for code in CODES]),
        (None, [f"P{code}" for code in CODES]),
    ],
)
def test_identifiers_are_left_out_unless_kept(tmp_path, name, cells):
    assert np.array_equal(read(tmp_path, with_first(name, cells))[0], BASE)
    assert read(tmp_path, with_first(name, cells), keep=1)[0].shape[1] > 2


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        (None, CODES),
        ("code", CODES),
        ("year", range(1990, 2020)),
        ("t", np.sort(CODES)),
        ("subject", np.arange(30) // 2),
    ],
)
def test_what_may_be_an_identifier_is_asked_about(tmp_path, name, cells):
    text = with_first(name, cells)
    assert "keep=1 uses it. To leave this column out, pass ignore=1." in refusal(tmp_path, text)
    assert read(tmp_path, text, keep=1)[0].iloc[:, 0].tolist() == list(cells)
    assert np.array_equal(read(tmp_path, text, ignore=1)[0], BASE)


@pytest.mark.parametrize(
    ("name", "cells"),
    [("income", CODES), ("refractive index", CODES / 7), ("acid", CODES % 5), ("NO", CODES / 7)],
)
def test_measurements_stay(tmp_path, name, cells):
    assert list(read(tmp_path, with_first(name, cells))[0]) == [name, "u", "v"]


def test_the_only_feature_may_count_the_rows(tmp_path):
    assert read(tmp_path, table(x=range(30), y=KIND))[0]["x"].tolist() == list(range(30))


BITS = RNG.integers(2, size=(3, 30))


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"class": BITS[0], "f1": BITS[1], "f2": BITS[2]}, "class"),
        ({"Survived": BITS[0], "u": BASE["u"], "port": KIND}, "Survived"),
        ({"f0": BITS[0], "f1": BITS[1], "f2": BITS[2]}, "f2"),
        ({"y": 2 * BITS[0] - 1, "x0": BASE["u"], "x1": BASE["v"]}, "y"),
        ({"x": BITS[0], "y": BITS[1], "xor": BITS[2]}, "xor"),
        ({"y": BITS[0], "z": BITS[1], "label": BITS[2]}, "label"),
        ({"kind": KIND, "x": BASE["u"], "y": BASE["v"]}, "kind"),
        ({"cultivar": BITS[0], "u": BASE["u"], "proline": CODES % 400}, "cultivar"),
        ({"u": BASE["u"], "kind": KIND, "id": range(30)}, "kind"),
    ],
)
def test_the_label_is_found(tmp_path, columns, label):
    X, y = read(tmp_path, table(**columns))
    assert (y.name, y.tolist()) == (label, list(columns[label]))
    assert [name.partition("=")[0] for name in X] == [
        name for name in columns if name not in (label, "id")
    ]


@pytest.mark.parametrize("ids", [CODES, range(1, 31)])
def test_identifier_then_label_then_measurements(tmp_path, ids):
    X, y = read(tmp_path, table(False, id=ids, kind=list("MB") * 15, **BASE))
    assert np.array_equal(X, BASE)
    assert y.tolist() == list("MB") * 15


def test_the_candidates_for_the_label_are_listed(tmp_path):
    both = "column 1 ('target') with 2 values, column 2 ('species') with 2 values"
    assert both in refusal(tmp_path, table(target=BITS[0], species=KIND))
    assert "column 2 ('sex')" in refusal(tmp_path, table(kind=KIND, sex=BITS[0], **BASE))
    assert "No column has" in refusal(tmp_path, table(**BASE))


def test_text_becomes_indicators(tmp_path):
    text = "age,member,area,bought\n31,yes,NA,1\n45,no,EU,0\n22,no,None,0\n50,yes,EU,1\n"
    X, _ = read(tmp_path, text)
    assert list(X) == ["age", "member=yes", "area=EU", "area=NA", "area=None"]
    assert X.to_numpy().T[1:].tolist() == [[1, 0, 0, 1], [0, 1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 0]]


def test_a_table_of_words_without_a_header_keeps_its_first_row(tmp_path):
    X, y = read(tmp_path, "x,s,p\nb,s,e\nx,y,e\nb,y,p\n")
    assert (X.to_numpy().tolist(), y.tolist()) == ([[1, 0], [0, 0], [1, 1], [0, 1]], list("peep"))


def test_one_message_lists_every_fault(tmp_path):
    text = table(
        doors=["2", "4", "5more"] * 10,
        price=["$5", "$7"] * 15,
        member=["yes", "no", "Yes"] * 10,
        note=[f"seen by {code}" for code in CODES],
        u=["?", *BASE["u"][1:-1], "NA"],
        v=[*BASE["v"][:-1], ""],
        kind=KIND,
    )
    message = refusal(tmp_path, text)
    for part in ("Row 4, column 1", "'$5'", "'Yes' may be", "30 different", "ignore=[1, 2, 3, 4]"):
        assert part in message
    assert "2 of 30 rows: 2 in column 5 ('u'), first in row 2; 1 in column 6" in message
    X, y = read(tmp_path, text, ignore="price,member,4", keep="doors", drop_missing=True)
    assert list(X) == ["doors=2", "doors=4", "doors=5more", "u", "v"]
    assert np.array_equal(X[["u", "v"]], BASE[1:-1])
    assert y.tolist() == KIND[1:-1]
    assert "Rows: 28 of 30." in X.attrs["summary"]
    assert "for missing cells, row 2, row 31." in X.attrs["summary"]


@pytest.mark.parametrize("cell", ["", "?", "NA", "NaN", "#N/A"])
@pytest.mark.parametrize("row", ["{},no,a", "2.5,{},a", "2.5,no,{}"])
def test_a_missing_cell_drops_its_row_only_on_request(tmp_path, row, cell):
    text = f"u,member,kind\n1.5,yes,a\n{row.format(cell)}\n4.5,no,b\n0.5,no,b\n"
    assert "drop_missing=True" in refusal(tmp_path, text)
    X, y = read(tmp_path, text, drop_missing=True)
    assert (X.to_numpy().tolist(), y.tolist()) == ([[1.5, 1], [4.5, 0], [0.5, 0]], list("abb"))


def test_single_quotes_are_no_part_of_a_label(tmp_path):
    assert read(tmp_path, "u,y\n0.5,'-1'\n1.5,'1'\n")[1].tolist() == [-1, 1]


def test_random_layouts_give_the_same_data(tmp_path):
    rng = np.random.default_rng(1)
    for _ in range(25):
        colour = rng.choice(["red", "green", "blue"], 30)
        frame = BASE.assign(colour=colour, label=rng.permutation(KIND), ID=rng.permutation(CODES))
        frame = frame.assign(n=range(30))[rng.permutation([*frame, "n"])]
        text = frame.to_csv(index=bool(rng.integers(2)), sep=rng.choice(list(",;\t")))
        X, y = read(
            tmp_path, text if rng.integers(4) else workbook(a=[[*frame], *frame.values.tolist()])
        )
        expected = pd.get_dummies(frame[["u", "v", "colour"]], prefix_sep="=", dtype=float)
        assert X.to_dict("list") == expected.to_dict("list")
        assert y.tolist() == frame["label"].tolist()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("fruit.csv", content)
    return file.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_compressed_files(tmp_path, monkeypatch, pack):
    assert_clean(*read(tmp_path, pack(CSV.encode())))
    assert read(tmp_path, pack(LIBSVM.encode()))[0].shape == (4, 3)
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    assert "at least" in refusal(tmp_path, pack(b"1,a\n" * 5_000), error=cc.TooLarge)


def test_arff(tmp_path):
    text = (
        "% Fruit\n@RELATION fruit\n@attribute ID numeric\n@attribute 'net mass' real\n"
        "@attribute grade {1,2,3}\n@attribute class {'-1','1'}\n"
        "@data\n7,0.5,1,'-1'\n9,?,2,'1'\n4,2.5,3,'1'\n5,1.5,2,'1'\n"
    )
    assert "1 in column 2 ('net mass')" in refusal(tmp_path, text)
    X, y = read(tmp_path, text, drop_missing=True)
    assert list(X) == ["net mass", "grade=1", "grade=2", "grade=3"]
    assert X.to_numpy().tolist() == [[0.5, 1, 0, 0], [2.5, 0, 0, 1], [1.5, 0, 1, 0]]
    assert y.tolist() == [-1, 1, 1]
    assert "ARFF" in refusal(tmp_path, text.replace("real", "string"))


@pytest.mark.parametrize(
    ("matrix", "labels"),
    [(np.array, np.array([[1], [0], [1], [0]])), (sp.csc_array, np.array(LABELS, object))],
)
def test_mat(tmp_path, matrix, labels):
    savemat(file := io.BytesIO(), {"X": matrix(VALUES), "Y": labels, "Xval": np.eye(3)})
    X, y = read(tmp_path, file.getvalue())
    assert (sp.csr_array(X).toarray().tolist(), y.tolist()) == (VALUES, labels.ravel().tolist())
    assert "not a readable .mat" in refusal(tmp_path, file.getvalue()[:140])


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(VALUES, columns=NAMES).assign(kind=pd.Categorical(LABELS))
    assert_clean(*read(tmp_path, frame.rename_axis("id").to_parquet()))
    frame = frame.assign(count=pd.array([1, None, 3, 4]), ripe=[True, True, False, True])
    X, _y = read(tmp_path, frame.to_parquet(), "kind", drop_missing=True)
    assert (X["count"].tolist(), X["ripe"].tolist()) == ([1, 3, 4], [1, 0, 1])


@pytest.mark.parametrize(("label", "twin"), [("target", "target_name"), ("target_name", "target")])
def test_the_label_in_another_coding_is_asked_about(tmp_path, label, twin):
    text = table(**BASE, target=[0] * 15 + [1] * 15, target_name=KIND)
    assert f"({twin!r}) gives away the label" in refusal(tmp_path, text, label=label)
    assert list(read(tmp_path, text, label, ignore=twin)[0]) == ["u", "v"]
    assert read(tmp_path, text, label, keep=twin)[0].shape == (30, 3)
    nearly = table(**BASE, target=[0] * 14 + [1] * 16, target_name=KIND)
    assert read(tmp_path, nearly, label)[0].shape == (30, 3)


def test_a_numbered_identifier_is_asked_about(tmp_path):
    assert "may be an identifier" in refusal(tmp_path, with_first("ID1", CODES))


def test_arff_values_may_be_padded_unevenly(tmp_path):
    head = "@relation r\n@attribute sky {sun, rain,fog}\n@attribute class { n , y }\n@data\n"
    X, y = read(tmp_path, head + "sun,n\nrain , y \n fog,\ty\nsun,n\n")
    assert list(X) == ["sky=fog", "sky=rain", "sky=sun"]
    assert (X.to_numpy().argmax(axis=1).tolist(), y.tolist()) == ([2, 1, 0, 2], list("nyyn"))


def test_rising_whole_numbers_are_asked_about_in_any_column(tmp_path):
    rows = [f"{(7 * k) % 5 + 0.5},{40_000 + k * k},{'ab'[k // 6]}" for k in range(12)]
    (path := tmp_path / "students.csv").write_text("\n".join(["grade,Matrikelnummer,kind", *rows]))
    with pytest.raises(ValueError, match="Matrikelnummer"):
        cc.read_data(path)
    assert cc.read_data(path, keep="Matrikelnummer")[0].shape == (12, 2)
