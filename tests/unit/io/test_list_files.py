"""Listing the files under a directory."""

import os
from collections import Counter

import pytest

from stylecap.io.files import list_files
from stylecap.io.hashing import get_file_signatures


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def list_names(directory, skipped=None):
    paths = list_files(directory, {".jpg"}, skipped)
    return [path.relative_to(directory).as_posix() for path in paths]


def test_files_are_sorted_by_path_components(tmp_path):
    expected = ["a/z.jpg", "a-b/c.JPG", "a.jpg", "b/a/x.jpg", "b/b.jpg"]
    create_files(tmp_path, *expected)
    assert list_names(tmp_path) == expected


def test_linked_directory_is_listed_once(tmp_path):
    create_files(tmp_path, "album/real/a.jpg", "external/b.jpg", "sibling.jpg")
    links = {
        "alias": "real",
        "one": "../external",
        "two": "../external",
        "real/up": "..",
        "top": "..",
    }
    for name, target in links.items():
        (tmp_path / "album" / name).symlink_to(target)
    assert list_names(tmp_path / "album", skipped := Counter()) == ["one/b.jpg", "real/a.jpg"]
    assert skipped == {"repeated directory": 4}


def test_linked_file_is_listed_under_its_own_name(tmp_path):
    create_files(tmp_path, "a.jpg")
    (tmp_path / "b.jpg").symlink_to("a.jpg")
    assert list_names(tmp_path) == ["a.jpg", "b.jpg"]


def test_skipped_entries_are_counted_by_reason(tmp_path):
    create_files(tmp_path, "a.jpg", ".b.jpg", ".git/c.jpg", "notes.txt", "private/d.jpg")
    (tmp_path / "dangling.jpg").symlink_to("absent")
    (tmp_path / "cycle.jpg").symlink_to("cycle.jpg")
    scandir = os.scandir

    def deny_private(path):
        if path == tmp_path / "private":
            raise PermissionError
        return scandir(path)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "scandir", deny_private)
        assert list_names(tmp_path, skipped := Counter()) == ["a.jpg"]
    assert skipped == {
        "hidden file or directory": 2,
        "unsupported file type": 1,
        "dangling symbolic link": 2,
        "unreadable directory": 1,
    }


def test_file_signatures_cover_linked_directories(tmp_path):
    create_files(tmp_path, "album/a.jpg", "external/b.jpg")
    (tmp_path / "album/link").symlink_to("../external")
    before = get_file_signatures([tmp_path / "album"])
    (tmp_path / "external/b.jpg").write_text("another size")
    assert get_file_signatures([tmp_path / "album"]) != before
