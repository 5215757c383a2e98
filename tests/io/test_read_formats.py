import datetime
import io
import zipfile

import numpy as np
import pytest
from file_samples import (
    CSV,
    LIBSVM,
    ROWS,
    SPARSE_VALUES,
    assert_clean,
    npz,
    read,
    refusal,
    workbook,
)
from reference_data import data_path
from sklearn.datasets import dump_svmlight_file

import cvxclass as cc
from cvxclass.core.data import Samples
from cvxclass.io import limits
from cvxclass.io.libsvm_text import read_libsvm

MATRIX, CLASSES = np.arange(8, dtype=np.uint8).reshape(4, 2), np.array(list("abab"))
SHEET = "xl/worksheets/sheet1.xml"


def edited(archive, member, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(file, "w", 8) as copy:
        assert old in source.read(member)
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, content.replace(old, new) if name == member else content)
    return file.getvalue()


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Fruit"], [], *([None, *row] for row in ROWS[:3]), [], *([None, *r] for r in ROWS[3:])],
        [[str(cell).replace(".", ",") for cell in row] for row in ROWS],
    ],
)
def test_a_sheet_reads_like_a_text_table(tmp_path, rows):
    assert_clean(*read(tmp_path, workbook(empty=[], fruit=rows)))


def test_one_of_several_sheets_must_be_chosen(tmp_path):
    book = workbook(Notes=[["Weighed in May"]], Fruit=ROWS)
    assert "'Notes', 'Fruit'. Choose one with sheet=" in refusal(tmp_path, book)
    assert "No sheet is named 'Nuts'" in refusal(tmp_path, book, sheet="Nuts")
    assert_clean(*read(tmp_path, book, sheet="fruit"))


def test_a_wrongly_stated_sheet_size_cuts_nothing_off(tmp_path):
    assert_clean(*read(tmp_path, edited(workbook(a=ROWS), SHEET, b"A1:D5", b"A1:B2")))


def test_formulas_give_their_stored_results(tmp_path):
    book = workbook(a=[["x", "y"], [1, 0], ["=1+1", "=1+1"], [3, 0]])
    assert refusal(tmp_path, book).startswith("Cell A3 is a formula with no result")
    empty = b"<v />" if b"<v />" in zipfile.ZipFile(io.BytesIO(book)).read(SHEET) else b"<v></v>"
    X, y = read(tmp_path, edited(book, SHEET, empty, b"<v>2</v>"))
    assert (X["x"].tolist(), y.tolist()) == ([1, 2, 3], [0, 2, 0])


@pytest.mark.parametrize("cell", [datetime.date(2024, 1, 2), "#DIV/0!", None])
def test_a_sheet_cell_that_is_no_number_is_named(tmp_path, cell):
    book = workbook(a=[*ROWS, [], [1, cell, 2, "pear"]])
    message = refusal(tmp_path, book).lower()
    assert "row 7" in message
    assert "column 2 ('mass')" in message


def test_a_stored_number_is_never_read_by_the_marks_of_text_cells(tmp_path):
    book = workbook(a=[["x", "y"], ["1.250,5", "p"], [1.234, "q"]])
    assert refusal(tmp_path, book).startswith("Row 3, column 1")
    assert read(tmp_path, book, decimal=",")[0]["x"].tolist() == [1250.5, 1.234]


@pytest.mark.parametrize(
    ("content", "label"),
    [
        (npz(X=MATRIX, y=CLASSES, X_test=MATRIX[:1], y_test=CLASSES[:1]), None),
        (npz(x=MATRIX, Y=CLASSES[:, None]), None),
        (npz(CLASSES, MATRIX), None),
        (npz(X=MATRIX, y=np.ones(4), kind=CLASSES), "Kind"),
    ],
    ids=["named", "other case", "unnamed", "chosen"],
)
def test_npz_gives_floats_and_the_labels_as_stored(tmp_path, content, label):
    X, y = read(tmp_path, content, label)
    assert X.dtype == np.float64
    assert (X.tolist(), y.tolist()) == (MATRIX.tolist(), CLASSES.tolist())


@pytest.mark.parametrize(
    ("arrays", "part"),
    [
        ({"X": MATRIX, "y": CLASSES.astype(object)}, "pickled objects"),
        ({"X": MATRIX * 1j, "y": CLASSES}, "complex128"),
        ({"X": MATRIX, "a": CLASSES, "b": CLASSES}, "label=NAME"),
        ({"X": MATRIX, "y": CLASSES[:3]}, "one label per row"),
        ({"X": np.where(MATRIX == 5, np.nan, 1), "y": CLASSES}, "NaN at row 2, column 1"),
    ],
)
def test_faulty_npz_files_are_refused(tmp_path, arrays, part):
    assert part in refusal(tmp_path, npz(**arrays))


@pytest.mark.parametrize(
    "text",
    [
        LIBSVM,
        "\ufeff# größe_1, qid\n\n" + LIBSVM.replace("\n", " # a: b\r\n"),
        LIBSVM.replace(" ", "\t").replace("\n", "\r"),
        LIBSVM.replace("1:", "0:").replace("2:", "1:").replace("3:", "2:"),
    ],
)
def test_libsvm_text_gives_a_csr_matrix_with_32_bit_indices(tmp_path, text):
    X, y = read(tmp_path, text)
    assert (X.format, X.indices.dtype, X.indptr.dtype) == ("csr", np.int32, np.int32)
    assert X.toarray().tolist() == SPARSE_VALUES
    assert (y.tolist(), y.dtype) == ([1, -1, 1, -1], np.int64)


def test_libsvm_columns_can_be_lined_up_with_another_file(tmp_path):
    path = tmp_path / "points"
    path.write_text("1 1:5\n2 2:6\n")
    X, _, zero_based = read_libsvm(path, n_features=3)
    assert (X.toarray().tolist(), zero_based) == ([[5, 0, 0], [0, 6, 0]], False)
    assert read_libsvm(path, zero_based=True).X.toarray().tolist() == [[0, 5, 0], [0, 0, 6]]
    path.write_text("1 0:0 1:5\n2 2:6\n")
    assert read_libsvm(path).zero_based
    with pytest.raises(ValueError, match="uses index 0"):
        read_libsvm(path, zero_based=False)


def test_scikit_learns_comment_keeps_an_empty_first_column(tmp_path):
    file = io.BytesIO()
    dump_svmlight_file([[0, 1], [0, 2]], [0, 1], file, comment="points")
    assert read(tmp_path, file.getvalue())[0].toarray().tolist() == [[0, 1], [0, 2]]


@pytest.mark.parametrize(
    ("row", "start"),
    [
        ("spam 1:2", "item 1: 'spam' is not a label"),
        ("1,2 1:2", "item 1: '1,2' is not a label"),
        ("1 1:2 2:x 3:1", "item 3: '2:x' is not index:value"),
        ("1 1:nan", "item 2: '1:nan' is not index:value"),
        ("1 1:1_0", "item 2: '1:1_0' is not index:value"),
        ("1 -1:2", "item 2: '-1:2' is not index:value"),
        ("1 1:2 2", "item 3: '2' is not index:value"),
        ("1 2:1 1:1", "item 3: '1:1' repeats an index or follows a larger one"),
        ("1 qid:3 1:1", "item 2: 'qid:3' is a query id"),
    ],
)
def test_a_libsvm_fault_is_named_by_its_line_and_item(tmp_path, row, start):
    assert refusal(tmp_path, f"# note\n{LIBSVM}\n{row}\n{LIBSVM}").startswith(f"Row 7, {start}")


def test_a_precomputed_kernel_does_not_pass_for_zero_based_features(tmp_path):
    assert "precomputed kernel" in refusal(tmp_path, "1 0:1 1:4 2:6\n-1 0:2 1:6 2:18\n")


@pytest.mark.parametrize("listed", [12, 7])
def test_a_precomputed_kernel_is_known_in_any_order_of_its_rows(tmp_path, listed):
    rng = np.random.default_rng(0)
    points, order = rng.normal(size=(12, 3)), rng.permutation(12)[:listed]
    table = np.column_stack([order + 1, points[order] @ points.T])
    dump_svmlight_file(table, order % 2, file := io.BytesIO())
    assert "precomputed kernel" in refusal(tmp_path, file.getvalue())


def test_distinct_whole_numbers_at_index_0_can_be_a_feature(tmp_path):
    table = np.column_stack([[3, 1, 4, 2], np.random.default_rng(0).normal(size=(4, 9))])
    dump_svmlight_file(table, [0, 1, 0, 1], file := io.BytesIO())
    assert read(tmp_path, file.getvalue())[0].shape == table.shape


def test_options_that_a_format_cannot_honour_are_refused(tmp_path):
    assert "label does not apply to LIBSVM" in refusal(tmp_path, LIBSVM, 2)
    assert "header does not apply" in refusal(tmp_path, npz(X=MATRIX, y=CLASSES), header=1)


@pytest.mark.parametrize(
    ("name", "shape", "counts"),
    [("heart_scale", (270, 13), [150, 120]), ("sms_spam", (5574, 8713), [4827, 747])],
)
def test_reference_files_have_their_published_sizes(name, shape, counts):
    X, y = cc.read_data(data_path(name))
    assert (X.shape, np.unique(y, return_counts=True)[1].tolist()) == (shape, counts)


def test_a_huge_file_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    with pytest.raises(cc.TooLarge, match="limit is 500,000,000"):
        cc.read_data(tmp_path / "huge.csv")


@pytest.mark.parametrize("index", [2 * 10**9, 10**12, 10**40])
def test_a_huge_libsvm_index_is_refused(tmp_path, index):
    message = refusal(tmp_path, f"{LIBSVM}1 {index}:1\n", error=cc.TooLarge)
    assert message.startswith("Row 5 has the index")


def test_a_small_file_that_claims_a_huge_size_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SHEET_CELLS", 100_000)
    old, new = b"(4, 2), }" + b" " * 10, b"(40000000000, 2), }"
    array = edited(npz(X=MATRIX, y=CLASSES), "X.npy", old, new)
    assert "640,000,000,032 bytes" in refusal(tmp_path, array, error=cc.TooLarge)
    assert "cells" in refusal(tmp_path, "1," * 1_000_001 + "a\n", error=cc.TooLarge)
    book = edited(workbook(a=ROWS), SHEET, b'<row r="5"', b'<row r="2000000000"')
    assert "cells" in refusal(tmp_path, book, error=cc.TooLarge)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 100_000)
    book = edited(workbook(a=ROWS), SHEET, b"<sheetData>", b"<sheetData>" + b" " * 100_000)
    assert len(book) < 10_000
    assert "unpacks to" in refusal(tmp_path, book, error=cc.TooLarge)


@pytest.mark.parametrize(
    "content",
    [CSV, LIBSVM, workbook(a=ROWS), npz(X=MATRIX, y=CLASSES)],
    ids=["csv", "libsvm", "xlsx", "npz"],
)
def test_the_result_goes_straight_into_a_problem(tmp_path, content):
    samples = Samples.read(*read(tmp_path, content))
    assert (len(samples), len(samples.classes)) == (4, 2)
