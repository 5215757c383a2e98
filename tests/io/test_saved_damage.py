"""Saved files that were cut, altered or are something else."""

import contextlib
import json
import pickle
import sys
import tracemalloc
import warnings
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from audit_samples import OVERLAPPING, X6, blobs

import cvxclass as cc

FIXTURES = Path(__file__).parent / "fixtures"
Y6 = np.where(OVERLAPPING > 0, "yes", "no")
DATA = {"linear": (X6 + 100, Y6), "rbf": (X6, Y6), "multiclass": ([[0], [2], [4]], [1, 2, 3])}


def unpacked(source):
    with np.load(FIXTURES / f"version1_{source}.cvxclass" if source in DATA else source) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("solution.json")), arrays


@pytest.fixture
def load(tmp_path):
    """Load bytes, or a document and arrays packed as another program might."""

    def load(content, arrays=None):
        path = tmp_path / "file"
        if arrays is None:
            path.write_bytes(content)
            return cc.load(path)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            file.writestr("solution.json", json.dumps(content))
            for name, array in arrays.items():
                np.save(packed := BytesIO(), array)
                file.writestr(f"{name}.npy", array if type(array) is bytes else packed.getvalue())
        return cc.load(path)

    return load


def test_every_cut_is_called_a_cut(load):
    content = (FIXTURES / "version1_rbf.cvxclass").read_bytes()
    for length in [*range(0, len(content), 13), *range(len(content) - 25, len(content))]:
        with pytest.raises(ValueError, match="cut off"):
            load(content[:length])


def test_foreign_and_newer_files(load):
    np.savez(other := BytesIO(), X=X6)
    for content in (b"a,b\n1,2\n", pickle.dumps({}), other.getvalue()):
        with pytest.raises(ValueError, match="not a cvxclass solution"):
            load(content)
    with pytest.raises(ValueError, match="read_libsvm_model"):
        cc.load(FIXTURES / "three_rbf.model")
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        load({"format": "cvxclass solution", "version": 2}, {})


def test_a_file_cannot_have_anything_imported_or_unpickled(load):
    document, arrays = unpacked("linear")
    for name in ("this", "this.s", "Formulation", "Options"):
        for key in ("type", "class", "code"):
            with pytest.raises(ValueError, match=r"unknown|own code"):
                load(document | {"formulation": {key: name, "parameters": {}}}, arrays)
    assert "this" not in sys.modules
    with pytest.raises(ValueError, match="damaged"):
        load(document, arrays | {"classes": arrays["classes"].astype(object)})


def test_sizes_are_checked_before_memory_is_taken(load, monkeypatch):
    document, arrays = unpacked("linear")
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
    np.lib.format.write_array_header_1_0(boast := BytesIO(), header)
    zeros = np.zeros(500_000)
    load(document, arrays)
    tracemalloc.start()
    with pytest.raises(ValueError, match="declares more"):
        load(document, arrays | {"weights": boast.getvalue()})
    with pytest.raises(cc.TooLarge):
        load(document | {"training": document["training"] | {"n_samples": 10**12}}, arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
    monkeypatch.setattr("cvxclass.io.limits.ARRAY_BYTES", 1_000_000)
    with pytest.raises(cc.TooLarge):
        load(document, arrays | {"weights": zeros})


def test_the_file_s_report_and_tolerance_are_not_believed(load):
    document, arrays = unpacked("rbf")
    assert "NOT CHECKED" in str(load(document, arrays).kkt())
    document["claim"]["tol"] = 1e9
    document["formulation"]["parameters"]["lam"] = 0.2
    loaded = load(document, arrays)
    assert not loaded.kkt(X6, Y6).ok
    assert cc.audit(loaded, X6, Y6).suboptimality > 0.1


@pytest.mark.parametrize(
    ("source", "name", "failing"),
    [
        ("rbf", "coefficients", "function"),
        ("rbf", "support_vectors", "function"),
        ("rbf", "origin", "function"),
        ("linear", "values.w", "values"),
        ("linear", "values.xi", "values"),
        ("linear", "weights", "stationarity"),
        ("linear", "centre", "margin"),
        ("multiclass", "weights", "function"),
    ],
)
def test_an_altered_array_fails_the_audit(source, name, failing, load):
    document, arrays = unpacked(source)
    loaded = load(document, arrays | {name: arrays[name] + 1e-4})
    assert failing in cc.audit(loaded, *DATA[source]).failed
    assert not loaded.kkt(*DATA[source]).ok


def test_a_term_that_vanishes_on_the_training_rows_is_found(load):
    document, arrays = unpacked("rbf")
    arrays["support_vectors"] = np.vstack([arrays["support_vectors"], [50, 50]])
    arrays["coefficients"] = np.append(arrays["coefficients"], 9)
    assert cc.audit(load(document, arrays), X6, Y6).failed == ["function"]


def test_swapped_classes_and_dropped_rows_are_found(load, tmp_path):
    document, arrays = unpacked("rbf")
    swapped = load(document, arrays | {"classes": arrays["classes"][::-1]})
    assert cc.audit(swapped, X6, Y6).failed == ["rows"]
    X, y = blobs(20)
    cc.save(cc.WolfeDual().solve(X, y), tmp_path / "whole")
    cc.save(cc.WolfeDual().solve(X[:12], y[:12]), tmp_path / "part")
    document, arrays = unpacked(tmp_path / "part")
    document["training"] = unpacked(tmp_path / "whole")[0]["training"]
    assert cc.audit(load(document, arrays), X, y).failed == ["rows"]


def test_other_data_is_refused(load):
    loaded = load(*unpacked("rbf"))
    for other in [(X6 + 1e-12, Y6), (X6, Y6[::-1]), (X6, Y6, np.full(6, 2)), (X6, OVERLAPPING)]:
        with pytest.raises(ValueError, match="not the data"):
            cc.audit(loaded, *other)


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


JUNK = [None, True, -1, 0, 3, 1e300, 10**30, "", "RBF", [], [1], {}, {"array": "rows"}]
JUNK += [{"float": "nan"}, {"array": "values.alpha"}, {"type": "Polynomial", "parameters": {}}]
MANGLE = [
    lambda a: a[:0],
    lambda a: a[:-1],
    lambda a: a[None],
    lambda a: a[::-1],
    lambda a: a.ravel()[0],
    lambda a: a.astype(str),
    lambda a: np.zeros(a.shape, np.int8),
    lambda a: np.full(a.shape, np.nan),
    lambda a: np.full(a.shape, 1e300),
]


@pytest.mark.parametrize("source", DATA)
def test_a_fuzzed_file_is_refused_or_fails_the_audit_or_predicts_the_same(source, load):
    rng, content = np.random.default_rng(0), (FIXTURES / f"version1_{source}.cvxclass").read_bytes()
    X, y = DATA[source]
    new, messages = np.asarray(X) + 0.3, []
    original = load(content)
    for trial in range(180):
        document, arrays = unpacked(source)
        if trial % 3 == 0:
            changed = bytearray(content)
            changed[rng.integers(len(content))] = rng.integers(256)
            document, arrays = bytes(changed), None
        elif trial % 3 == 1:
            node, key = (found := list(places(document)))[rng.integers(len(found))]
            node[key] = JUNK[rng.integers(len(JUNK))]
        else:
            name = rng.choice(list(arrays))
            arrays[name] = MANGLE[rng.integers(len(MANGLE))](arrays[name])
        try:
            loaded = load(document, arrays)
        except (ValueError, cc.TooLarge) as error:
            messages.append(str(error))
            continue
        with contextlib.suppress(ValueError, cc.CvxclassError), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            assert str(loaded.kkt())
            if cc.audit(loaded, X, y).ok:
                assert np.allclose(loaded.decision_function(new), original.decision_function(new))
                assert np.array_equal(loaded.predict(new), original.predict(new))
    assert len(messages) > 60
    assert not any("\n" in message for message in messages)
