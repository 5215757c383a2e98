"""Damaged files give sound data or one line of refusal. CVXCLASS_FUZZ multiplies the rounds."""

import io
import random
import zipfile

import numpy as np
import pytest
from file_samples import (
    CSV,
    FUZZ_FACTOR,
    LABELS,
    LIBSVM,
    ROWS,
    VALUES,
    mutated,
    npz,
    read,
    workbook,
)

import cvxclass as cc
from cvxclass.core.arrays import as_labels, as_matrix

SAMPLES = {
    "csv": (CSV.encode(), 200),
    "headerless": (CSV.partition("\n")[2].replace(",", " ").encode(), 150),
    "german": (("Obst\n;" + CSV.replace(",", ";").replace(".", ",")).encode(), 150),
    "libsvm": (LIBSVM.encode(), 400),
    "npz": (npz(X=VALUES, y=LABELS), 300),
    "xlsx": (workbook(a=ROWS), 100),
}


def with_a_mutated_member(archive, rng):
    """Damage that the archive's checksums do not catch."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(file, "w") as copy:
        chosen = rng.choice([name for name in source.namelist() if "Props" not in name])
        for name in source.namelist():
            content = source.read(name)
            copy.writestr(name, mutated(content, rng) if name == chosen else content)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("kind", SAMPLES)
def test_damage_gives_data_or_one_line(tmp_path, kind):
    sample, rounds = SAMPLES[kind]
    rng, messages, accepted = random.Random(kind), [], 0
    for _ in range(rounds * FUZZ_FACTOR):
        inside = sample.startswith(b"PK") and rng.random() < 0.7
        content = (with_a_mutated_member if inside else mutated)(sample, rng)
        try:
            X, y = read(tmp_path, content)
        except (ValueError, cc.TooLarge) as error:
            messages.append(error)
            continue
        accepted += 1
        assert np.isfinite(X.data if hasattr(X, "nnz") else np.asarray(X)).all(), content
        as_labels(y, as_matrix(X * 0).shape[0])
    assert accepted
    for error in messages:
        # A message of ours ends with its remedy; one that escaped from a library does not.
        assert type(error) in (ValueError, cc.TooLarge)
        assert len(str(error).splitlines()) == 1
        assert str(error).endswith(".")
