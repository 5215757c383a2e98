"""Past a size limit, every route refuses before it takes the memory, and names a way out."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is an rlimit of Linux")
limit_probes = pytest.importorskip("limit_probes")


@pytest.fixture(scope="module")
def results():
    command = [sys.executable, limit_probes.__file__]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=500).stdout
    return dict(map(json.loads, printed.splitlines()))


def test_each_limit_refuses_early_and_names_a_remedy(results):
    faults = {
        name: found
        for name, (_, _, remedy) in limit_probes.PROBES.items()
        if not (found := results[name])["outcome"].startswith("TooLarge")
        or remedy not in found["outcome"]
        or found["bytes"] > 300_000_000
    }
    assert not faults


def test_routes_without_a_limit_need_little_memory(results):
    faults = {
        name: found
        for name in limit_probes.UNLIMITED
        if (found := results[name])["outcome"] != "returned" or found["bytes"] > 300_000_000
    }
    assert not faults
