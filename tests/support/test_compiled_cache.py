"""Cached machine code is made again when anything that it inlines changes."""

import subprocess
import sys

import pytest

FILES = {
    "constants.py": "STEP = 1\n",
    "deep.py": "@inner\ndef start():\n    return 10\n",
    "helpers.py": (
        "from constants import STEP\nfrom deep import start\n"
        "@inner\ndef helper():\n    return start() + STEP\n"
    ),
    "loops.py": (
        "from helpers import helper\n@jit\ndef loop():\n    return helper()\n"
        "print(loop(), len(loop.stats.cache_hits))\n"
    ),
}


@pytest.mark.parametrize(("name", "value"), [("deep.py", 201), ("constants.py", 30)])
def test_a_change_in_another_file_is_compiled(tmp_path, name, value):
    def write(file, text):
        (tmp_path / file).write_text(f"from surfrecon._support.compiled import inner, jit\n{text}")

    def run():
        script = f"import sys; sys.path.append({str(tmp_path)!r}); import loops"
        return subprocess.check_output([sys.executable, "-B", "-c", script], text=True).split()

    for file, text in FILES.items():
        write(file, text)
    assert [run(), run()] == [["11", "0"], ["11", "1"]]
    write(name, FILES[name].replace("1", "20"))
    assert run() == [str(value), "0"]
