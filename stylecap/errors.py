"""The errors that a user can fix. The command line prints them without a traceback.

A message names the cause and the remedy. It writes a setting or an API parameter in backticks, as
in `valid_images`, which the command line replaces by the flag; and a user's value in quotes.
"""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """The base class of all errors caused by input or by the environment, not by a bug."""


class ConfigError(UserError):
    """A setting or an argument is unknown, invalid, or inconsistent with another."""


class DataError(UserError):
    """An input file is missing, malformed, ambiguous or too small."""


class ArtifactError(UserError):
    """A model, style or checkpoint is missing, corrupt, incompatible or cannot be downloaded."""


class OutputError(UserError):
    """A path cannot be written, is locked, or holds something that must not be replaced."""


class DependencyError(UserError):
    """A required package is not installed."""


class ClusterError(UserError):
    """A Ray cluster or a server address is unreachable, unavailable or lacks resources."""


class TrackingError(UserError):
    """The MLflow store cannot be used."""


class TrainingError(UserError):
    """Training diverged or produced no usable result."""


def find_closest_match(name: str, candidates: Iterable[str]) -> str:
    """Return the one of `candidates` that most resembles the mistyped `name`."""
    return get_close_matches(name, list(candidates), n=1, cutoff=0)[0]
