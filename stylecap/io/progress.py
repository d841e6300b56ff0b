"""Progress reports on standard error: a bar on a terminal, and periodic log lines otherwise."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that reports the completed fraction and a description, after `label`."""
    columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TextColumn("{task.description}")
    is_terminal = sys.stderr.isatty()
    bar = Progress(*columns, console=Console(stderr=True), disable=not is_terminal)
    task_id = bar.add_task("", total=1)
    first_update: tuple[float, float] | None = None
    last_log_time = time.monotonic()

    def update_progress(fraction: float, description: str) -> None:
        nonlocal first_update, last_log_time
        now = time.monotonic()
        first_update = first_update or (now, fraction)
        start_time, start_fraction = first_update
        if start_fraction < fraction < 1:
            remaining_seconds = (now - start_time) * (1 - fraction) / (fraction - start_fraction)
            description = f"{timedelta(seconds=round(remaining_seconds))} left  {description}"
        bar.update(task_id, completed=fraction, description=description)
        if not is_terminal and (fraction >= 1 or now - last_log_time >= LOG_INTERVAL_SECONDS):
            log.info("%s", f"{label}: {fraction:.0%}  {description}".rstrip())
            last_log_time = now

    with bar if is_terminal else nullcontext():
        yield update_progress
