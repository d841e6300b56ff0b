"""The packaged starter model, which is read-only."""

from pathlib import Path

from stylecap.errors import OutputError

STARTER_DIRECTORY = Path(__file__).resolve().parents[1] / "starter" / "model"
STARTER_NAME = "starter"


def is_starter(path: Path) -> bool:
    """Return whether `path` is the packaged starter's directory, by any name or link."""
    return path.exists() and path.samefile(STARTER_DIRECTORY)


def check_outside_starter(path: Path) -> None:
    """Raise `OutputError` if a write to `path` would change the packaged starter."""
    resolved = path.expanduser().resolve()
    if any(map(is_starter, (resolved, *resolved.parents))):
        raise OutputError(
            f"cannot write to {path}: the packaged starter model ({STARTER_DIRECTORY.parent}) is "
            "read-only. Give a path outside it, or use a copy of the model."
        )
