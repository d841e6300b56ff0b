"""The installation hint for a missing package."""

import json
from types import SimpleNamespace

import pytest

from stylecap import UserError
from stylecap.distributed.cluster import check_packages_installed
from stylecap.io import installation

GIT_ORIGIN = {"url": "https://example.org/s.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "expected_url", "expected_command"),
    [
        ({"url": "file:///checkout", "dir_info": {}}, "file:///checkout", "pip install '.[train]'"),
        ({}, "file:///", "pip install '.[train]'"),
        (
            GIT_ORIGIN,
            "git+https://example.org/s.git@abc",
            "pip install 'stylecap[train] @ git+https://example.org/s.git@abc'",
        ),
    ],
)
def test_install_hint_names_the_source(origin, expected_url, expected_command, monkeypatch):
    metadata = SimpleNamespace(read_text=lambda name: json.dumps(origin) if origin else None)
    monkeypatch.setattr(installation, "distribution", lambda name: metadata)
    assert installation.get_source_url().startswith(expected_url)
    with pytest.raises(UserError) as error:
        check_packages_installed("absent_package")
    assert expected_command in str(error.value)
