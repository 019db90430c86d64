"""Set up .venv in the checkout if need be, then reconstruct the sample or run the tests.

    python scripts/run.py sample
    python scripts/run.py test [pytest's arguments]

It needs only Python 3.11 or later.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
SAMPLE = ["reconstruct", "data/sample.ply", "-o", "sample_mesh.ply", "--preview", "sample_mesh.png"]
SHARED = ["--numprocesses=auto", "--maxprocesses=4", "--dist=worksteal"]
# What each job installs, and what it runs.
JOBS = {"sample": (".", ["surfrecon", *SAMPLE]), "test": (".[test]", ["pytest", *SHARED])}


def main(job: str = "", *arguments: str) -> int | str:
    if job not in JOBS or sys.version_info < (3, 11):
        return str(__doc__)
    requirement, command = JOBS[job]
    if not PYTHON.exists():
        print(f"Setting up {HOME}", file=sys.stderr)
        venv.create(HOME, with_pip=True)
    install = ["pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement]
    return _run(*install) or _run(*command, *arguments)


def _run(*words: str) -> int:
    # The tests run in several processes, whose BLAS threads would only wait for each other.
    environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | dict(os.environ)
    return subprocess.call([PYTHON, "-m", *words], cwd=ROOT, env=environment)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
