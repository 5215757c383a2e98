"""Exports that look like plain data but are not."""

import io

import numpy as np
import pandas as pd
import pytest
from file_samples import read, refusal, workbook

import cvxclass as cc
from cvxclass.io.saving import read_model

FRAME = pd.DataFrame({"a": [1.5, 2.5, 4.0, 8.0], "b": [3.0, 1.0, 2.0, 2.0], "y": list("ppqq")})


@pytest.mark.parametrize("width", [2, 3, 5])
@pytest.mark.parametrize("as_workbook", [False, True])
def test_numbered_columns_never_become_a_sample(tmp_path, width, as_workbook):
    rows = [[*range(k % 7 + 10, k % 7 + 9 + width), k % width] for k in range(12)]
    content = pd.DataFrame(rows).to_csv(index=False)
    if as_workbook:
        content = workbook(data=[list(range(width)), *rows])
    assert "header=1" in refusal(tmp_path, content)
    assert len(read(tmp_path, content, header=1)[0]) == 12
    assert len(read(tmp_path, content, -1, header=False)[0]) == 13


def saved_again(text, **options):
    return pd.read_csv(io.StringIO(text)).to_csv(**options)


@pytest.mark.parametrize(
    "text",
    [
        saved_again(FRAME.to_csv()),
        saved_again(saved_again(FRAME.to_csv()), index=False),
        FRAME.set_index([FRAME.index, FRAME.index % 2]).to_csv(),
    ],
)
def test_a_second_index_never_becomes_a_feature(tmp_path, text):
    if text.startswith(",,"):
        assert "ignore=2" in refusal(tmp_path, text)
    else:
        assert list(read(tmp_path, text)[0]) == ["a", "b"]
    np.testing.assert_array_equal(read(tmp_path, text, ignore=2)[0], FRAME[["a", "b"]])


def test_an_empty_first_label_is_missing(tmp_path):
    assert "1 in column 3, first in row 1" in refusal(tmp_path, "1,2,\n1,2,b\n4,5,a\n1,5,b\n")


@pytest.mark.parametrize("options", [{}, {"orient": "records"}, {"orient": "records", "indent": 2}])
def test_json_is_named(tmp_path, options):
    assert "JSON" in refusal(tmp_path, FRAME.to_json(**options))


def test_a_model_in_place_of_the_data_is_named(tmp_path):
    cc.save(cc.SoftMarginPrimal().solve(FRAME[["a", "b"]], FRAME["y"]), path := tmp_path / "model")
    assert "is a model" in refusal(tmp_path, path.read_bytes())
    assert "is a model" in refusal(tmp_path, "svm_type c_svc\nkernel_type linear\n")


def test_data_in_place_of_the_model_names_both_kinds_of_model(tmp_path):
    FRAME.to_csv(path := tmp_path / "data.csv")
    with pytest.raises(ValueError, match=r"cc\.save or LIBSVM's svm-train"):
        read_model(path)
