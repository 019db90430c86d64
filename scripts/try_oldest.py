"""Run tests on the oldest version of each dependency that pyproject.toml allows.

Usage: python scripts/try_oldest.py [--venv FOLDER] [ARGUMENTS FOR PYTEST]

Use the oldest Python that is allowed, since the oldest wheels were built for no later one.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]


def oldest_requirements() -> list[str]:
    """Each requirement and extra, pinned to its lower bound, so that a false bound fails."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [lines for name, lines in project["optional-dependencies"].items() if name != "lint"]
    lines = [line for group in (project["dependencies"], *extras) for line in group]
    return [re.sub(r">=([^,]+).*", r"==\1", line) for line in lines]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--venv", type=Path, help="keep the environment here, for another run")
    options, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.venv or Path(scratch)).resolve()
        venv.create(folder, with_pip=not (folder / "pyvenv.cfg").exists())
        python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
        install = ["install", "--quiet", "--no-compile", "--prefer-binary"]
        if status := subprocess.call([python, "-m", "pip", *install, *oldest_requirements()]):
            return status
        # Loops that another numba compiled must not be mixed with those beside the source.
        paths = {"PYTHONPATH": str(ROOT), "NUMBA_CACHE_DIR": str(folder / "numba")}
        command = [python, "-m", "pytest", *for_pytest]
        return subprocess.call(command, cwd=ROOT, env=os.environ | paths)


if __name__ == "__main__":
    sys.exit(main())
