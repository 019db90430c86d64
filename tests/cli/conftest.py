import json
from dataclasses import fields
from typing import NamedTuple

import numpy as np
import pytest
from known_meshes import on_sphere, sphere

import surfrecon
from surfrecon.cli import main
from surfrecon.export.options import OutputOptions
from surfrecon.export.result import write_result


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a scan of the unit sphere in it."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("ball.xyz", on_sphere(2000))
    return tmp_path


@pytest.fixture
def command(folder, capsys):
    """Run a command line in this process. Further words are passed without being split."""

    def run(line, *words):
        status = main([*line.split(), *words])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(True) if not line.startswith("Compiling")]
        return Result(status, out, "".join(lines))

    return run


@pytest.fixture
def refusal(command, folder):
    """Run a command that must fail with one line and change no file. Return that line."""

    def files():
        return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    def run(line, *words):
        before = files()
        status, out, err = command(line, *words)
        assert status != 0
        assert out == ""
        assert err.startswith("error: ")
        assert err.endswith("\n")
        assert err[:-1].isprintable()
        assert files() == before
        return err

    return run


@pytest.fixture
def calls(monkeypatch):
    """Write a known mesh in place of the reconstruction, and record what that was called with."""
    made = []

    def reconstruct_file(paths, output, **options):
        made.append({"paths": paths, **options})
        finish = OutputOptions(
            **{field.name: options[field.name] for field in fields(OutputOptions)}
        )
        centre = surfrecon.read_points(paths).points.mean(axis=0).round()
        return write_result(sphere(centre=centre), None, output, finish)

    monkeypatch.setitem(vars(surfrecon), "reconstruct_file", reconstruct_file)
    return made
