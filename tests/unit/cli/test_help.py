"""The content and the start-up cost of `--help`."""

import subprocess
import sys

import pytest

COMMANDS = [
    *("demo", "caption", "translate", "evaluate", "inspect", "serve", "ui"),
    *("add-style", "styles", "remove-style"),
    *(f"{verb} {recipe}" for verb in ("train", "sweep") for recipe in ("dln", "nmt", "pivot")),
]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_no_raw_docstring_section(run_cli, command):
    result = run_cli(*command.split(), "--help")
    assert result.returncode == 0 and f"Usage: stylecap {command}" in result.stdout
    assert "Args:" not in result.stdout


def test_help_imports_no_slow_library():
    script = "import sys; from stylecap.cli import main; main(['--help']); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "stylecap.api" in modules
    assert {"torch", "numpy", "pydantic", "ray", "mlflow", "transformers"}.isdisjoint(modules)
