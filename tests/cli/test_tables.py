"""What the commands say about a table, and how an audit reads it again."""

import json
from pathlib import Path

import pytest

import cvxclass as cc
from cvxclass.cli import main

FIXTURES = Path(__file__).parents[1] / "io" / "fixtures"
SHOP = "id,age,member,note,bought\n" + "".join(
    f"{k + 1},{20 + 7 * k % 11},{'yes' if k % 3 else 'no'},visit {k * k},{'ab'[k // 6]}\n"
    for k in range(12)
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shop.csv").write_text(SHOP)
    Path("gaps.csv").write_text(SHOP.replace("2,27", "2,?").replace("3,23", "3,NA"))


def test_the_summary_says_what_was_used(capsys):
    assert main(["check", "gaps.csv", "--ignore", "note", "--drop-missing", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["notes"][:4] == [
        "Label: column 5 ('bought').",
        "Features: 'age', 'member=yes'.",
        "Rows: 10 of 12.",
        "Left out: column 1 ('id'), which is named like an identifier; "
        "column 4 ('note'), which is ignored; for missing cells, row 3, row 4.",
    ]


def test_the_remedies_are_options_that_work(capsys):
    assert main(["check", "gaps.csv", "--ignore", "member"]) == 2
    message = capsys.readouterr().err
    assert all(part in message for part in ("--keep 4", "--ignore 3,4", "--drop-missing"))
    assert main(["check", "gaps.csv", "--ignore", "3,4", "--drop-missing"]) == 0


def test_ignored_rows_are_offered_and_recorded(capsys):
    Path("units.csv").write_text(SHOP.replace("bought\n", "bought\n-,years,,,\n,int,,,\n"))
    assert main(["check", "units.csv", "--ignore", "note"]) == 2
    assert "--ignore-rows 2,3" in capsys.readouterr().err
    assert (
        main(["check", "units.csv", "--ignore", "note", "--ignore-rows", "2,3", "--save", "model"])
        == 0
    )
    assert main(["audit", "units.csv", "model"]) == 0


def test_a_row_of_totals_is_offered_and_ignored_rows_add_up(capsys):
    Path("sums.csv").write_text("a,b,y\ncm,kg,\n" + "1.5,2,u\n2.5,1,v\n" * 6 + "Total,18,\n")
    assert main(["check", "sums.csv", "--ignore-rows", "2"]) == 2
    assert "totals or a note, leave it out with --ignore-rows" in capsys.readouterr().err
    assert main(["check", "sums.csv", "--ignore-rows", "2", "--ignore-rows", "15"]) == 0
    assert "as ignored, row 2, row 15" in capsys.readouterr().out


def test_an_audit_uses_the_saved_features():
    assert main(["check", "shop.csv", "--ignore", "note", "--keep", "id", "--save", "model"]) == 0
    assert cc.load("model").provenance.format.names == ("id", "age", "member=yes")
    assert main(["audit", "shop.csv", "model", "--ignore", "note"]) == 0


def test_a_released_file_is_audited_on_the_columns_that_it_was_trained_on(capsys):
    # Its features are an identifier and a column named class, and its labels have quotes.
    data, model = FIXTURES / "identified.csv", FIXTURES / "version1_identified.cvxclass"
    assert main(["audit", str(data), str(model), "--json"]) == 0
    assert "Features: 'id', 'class', 'size'." in json.loads(capsys.readouterr().out)["notes"]


def test_a_solution_without_names_is_audited_on_as_many_columns():
    X, y = cc.read_data("shop.csv", keep="id", ignore=["member", "note"])
    cc.save(cc.SoftMarginPrimal().solve(X.to_numpy(), y), "model")
    assert main(["audit", "shop.csv", "model", "--ignore", "member,note"]) == 0


def test_an_audit_reads_the_file_as_check_did(capsys):
    text = Path("gaps.csv").read_text().replace("121,b", "121,c").replace("bought", "acheté")
    Path("odd.csv").write_bytes(text.replace(",", ":").encode("cp1252"))
    options = "--encoding cp1252 --delimiter : --ignore note --drop-missing --classes a,b"
    assert main(f"check odd.csv {options} --standardize --save model --json".split()) == 0
    summary = json.loads(capsys.readouterr().out)["notes"][:3]
    cc.save(cc.load("model"), "copy")
    assert main(["audit", "odd.csv", "copy", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["notes"][:3] == summary


def test_an_audit_of_another_table_says_where_its_options_came_from(capsys):
    assert main(["check", "shop.csv", "--ignore", "note", "--save", "shop.npz"]) == 0
    Path("other.csv").write_text("age,bought\n1,a\n2,b\n")
    assert main(["audit", "other.csv", "shop.npz"]) == 2
    assert "The solution's file was read with --label 5 --ignore 1,4" in capsys.readouterr().err
