"""Where stylecap was installed from. It is not on PyPI, so its bare name must never reach pip."""

import json
from importlib.metadata import distribution
from pathlib import Path


def get_source_url() -> str:
    """Return the URL from which pip can install this copy of stylecap (PEP 610)."""
    origin = json.loads(distribution("stylecap").read_text("direct_url.json") or "{}")
    if vcs_info := origin.get("vcs_info"):
        return f"{vcs_info['vcs']}+{origin['url']}@{vcs_info['commit_id']}"
    return origin.get("url") or Path(__file__).parents[1].as_uri()


def format_install_hint() -> str:
    """Return the sentence that tells how to install the `train` extra."""
    if (url := get_source_url()).startswith("file:"):
        return "Run `pip install '.[train]'` in your stylecap checkout."
    return f"Run `pip install 'stylecap[train] @ {url}'`."
