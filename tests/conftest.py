import os
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and R's answers, which is not part of the project."""
    if not SHARED.is_dir():
        if os.environ.get("ODDSMITH_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is missing")
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture
def oddsmith(tmp_path):
    """Run the command line in a scratch folder."""

    def run(*arguments, stdin=None):
        command = [sys.executable, "-m", "oddsmith", *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, input=stdin, capture_output=True, encoding="utf-8"
        )

    return run
