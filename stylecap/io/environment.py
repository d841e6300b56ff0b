"""Temporary changes to environment variables."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def override_environment(**variables: str) -> Iterator[None]:
    """Set the environment `variables` inside the block, for this process and its new children."""
    previous_values = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
