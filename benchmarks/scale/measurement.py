"""Measure the wall-clock time and peak memory of a command."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread

import psutil

STYLECAP_EXECUTABLE = Path(sys.executable).with_name("stylecap")


@dataclass
class ResourceUsage:
    """The cost of a process tree."""

    seconds: float = 0
    peak_gigabytes: float = 0
    """The largest resident set size of any single process."""

    def __str__(self) -> str:
        decimals = 1 if self.seconds < 10 else 0
        return f"{self.seconds:.{decimals}f} s, {self.peak_gigabytes:.1f} GB"


@contextmanager
def monitor_process_tree(pid: int) -> Iterator[ResourceUsage]:
    """Yield the usage of the process `pid` and its descendants, which is complete on exit."""
    usage, stop_event = ResourceUsage(), Event()
    parent, start_time = psutil.Process(pid), time.monotonic()

    def sample_memory() -> None:
        # The sampling interval grows from 20 ms to 1 s with the elapsed time.
        while not stop_event.wait(min(1, 0.02 + (time.monotonic() - start_time) / 20)):
            with suppress(psutil.Error):
                processes = parent, *parent.children(recursive=True)
                max_bytes = max(process.memory_info().rss for process in processes)
                usage.peak_gigabytes = max(usage.peak_gigabytes, max_bytes / 1e9)

    Thread(target=sample_memory).start()
    try:
        yield usage
    finally:
        usage.seconds = time.monotonic() - start_time
        stop_event.set()


def measure_command(*command: object) -> tuple[ResourceUsage, str]:
    """Run `command`, and return its usage and its stdout. Exit if it fails."""
    arguments = [*map(str, command)]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with monitor_process_tree(process.pid) as usage:
        stdout, stderr = process.communicate()
    if process.returncode:
        raise SystemExit(f"{arguments} exited with status {process.returncode}:\n{stderr}")
    return usage, stdout


def measure_stylecap(*arguments: object) -> ResourceUsage:
    """Return the usage of the `stylecap` command with `arguments`."""
    return measure_command(STYLECAP_EXECUTABLE, *arguments)[0]


def measure_python(statement: str, *arguments: object) -> ResourceUsage:
    """Return the usage of `statement` in a new interpreter, where `argv` holds `arguments`."""
    imports = "import stylecap; from pathlib import Path; from sys import argv"
    return measure_command(sys.executable, "-c", f"{imports}; {statement}", *arguments)[0]
