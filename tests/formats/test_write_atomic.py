import errno
import os

import pytest

from surfrecon import InputError
from surfrecon.formats.atomic import check_writable, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.ply").write_bytes(b"old")
    return tmp_path / "old.ply"


def write(path, failure=None):
    with replacing(path) as file:
        file.write(b"new")
        if failure:
            raise failure


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, SystemExit, ValueError])
def test_a_failure_leaves_the_old_file_and_no_litter(old, failure):
    with pytest.raises(failure):
        write(old, failure)
    assert contents(old.parent) == {"old.ply": b"old"}


def test_a_disk_found_full_at_the_last_moment_is_reported_by_the_files_name(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*old\.ply"):
        write(old)
    assert contents(old.parent) == {"old.ply": b"old"}


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / (255 * "a"))
    assert contents(tmp_path) == {255 * "a": b"new"}


@posix
def test_links_are_written_through_and_permissions_kept(old):
    plain = old.stat().st_mode
    old.chmod(0o640)
    (link := old.with_name("link.ply")).symlink_to(old)
    write(link)
    write(fresh := old.with_name("fresh.ply"))
    assert link.is_symlink()
    assert old.read_bytes() == b"new"
    assert old.stat().st_mode & 0o777 == 0o640
    assert fresh.stat().st_mode == plain


@posix
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_another_name(old, link):
    link(old, other := old.with_name("other.ply"))
    with pytest.raises(InputError, match="also an input"):
        check_writable(other, inputs=[old.with_name("absent.ply"), old])


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe.ply")
    with pytest.raises(InputError, match="not a regular file"):
        write(tmp_path / "pipe.ply")


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "is a folder"), ("no/a.ply", "no folder"), (300 * "a", "too long")]
)
def test_impossible_paths_are_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)


def test_read_only_places_are_refused(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not stop root.
    with pytest.raises(InputError, match="it is read-only"):
        check_writable(old)
    with pytest.raises(InputError, match="its folder is read-only"):
        check_writable(old.with_name("new.ply"))
