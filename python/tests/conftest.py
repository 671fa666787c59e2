"""Real daemons for the tests: one `tierctl dev`, from the programs in TASKTIER_BIN."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tasktier


def eventually(holds):
    deadline = time.monotonic() + 120
    while not (value := holds()):
        assert time.monotonic() < deadline, "it never came to be so"
        time.sleep(0.05)
    return value


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    programs = Path(os.environ.get("TASKTIER_BIN", Path(__file__).parents[2] / "bin")).resolve()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TASKTIER_")]:
            patch.delenv(name)
        # Here the client can find only this tree.
        cache = tmp_path_factory.mktemp("cache")
        patch.setenv("XDG_CACHE_HOME", str(cache))
        patch.setenv("PATH", f"{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}")
        tree = subprocess.Popen(["tierctl", "dev", "--port", "0", "--zones", "1", "--nodes", "2", "--node-cpu", "2"])
        try:
            eventually(lambda: any(file.stat().st_size for file in cache.glob("tasktier/dev/*.json")))
            with tasktier.Client() as found:
                yield found
        finally:
            tree.terminate()
            tree.wait()
