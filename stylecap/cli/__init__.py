"""The command line: one module for each command, which parses flags, calls the API and prints.

These modules import pydantic, torch, Ray and MLflow inside their functions, so that `--help` and
usage errors do not wait for those libraries to load.
"""

import io
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from stylecap.cli import sweep, train_dln, train_nmt, train_pivot
from stylecap.cli.add_style import add_style
from stylecap.cli.caption import caption
from stylecap.cli.demo import run_demo
from stylecap.cli.evaluate import evaluate
from stylecap.cli.flag_names import get_flags_by_name, is_builtin_command
from stylecap.cli.inspect import inspect_path
from stylecap.cli.printing import EscapingStream, TerminalFormatter, format_message
from stylecap.cli.remove_style import remove_style
from stylecap.cli.restyle import restyle
from stylecap.cli.serve import serve_models
from stylecap.cli.styles import list_styles
from stylecap.cli.translate import translate
from stylecap.cli.ui import run_mlflow_ui
from stylecap.errors import UserError
from stylecap.io.paths import is_disk_full_error

EXIT_FAILURE, EXIT_USER_ERROR, EXIT_SIGINT, EXIT_SIGPIPE = 1, 2, 130, 141

app = App(
    name="stylecap",
    help="Teach an image captioner a new style or a new language from text alone.",
    default_parameter=Parameter(negative=()),
)
app.command(run_demo, name="demo")
app.command(caption, name="caption")
app.command(restyle, name="restyle")
app.command(translate, name="translate")
app.command(evaluate, name="evaluate")
app.command(inspect_path, name="inspect")
app.command(add_style, name="add-style")
app.command(list_styles, name="styles")
app.command(remove_style, name="remove-style")

_train_app = app.command(App(name="train", help="Train a captioner or a translator."))
_train_app.command(train_dln.train_dln, name="dln")
_train_app.command(train_nmt.train_nmt, name="nmt")
_train_app.command(train_pivot.train_pivot, name="pivot")

_sweep_app = app.command(App(name="sweep", help="Tune a model's hyperparameters with Ray Tune."))
_sweep_app.command(sweep.sweep_dln, name="dln")
_sweep_app.command(sweep.sweep_nmt, name="nmt")
_sweep_app.command(sweep.sweep_pivot, name="pivot")

app.command(serve_models, name="serve")
app.command(run_mlflow_ui, name="ui")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, by default `sys.argv`. Raises `SystemExit` if it fails."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe uses a legacy code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    flags_by_name = get_flags_by_name(app, arguments)
    _configure_logging(flags_by_name)
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        with redirect_stdout(_select_stdout(command)):
            command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except (UserError, CycloptsError) as error:
        print(format_message(f"error: {error}", flags_by_name), file=sys.stderr)
        sys.exit(EXIT_USER_ERROR)
    except KeyboardInterrupt:
        sys.exit(EXIT_SIGINT)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Python's flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_SIGPIPE)
    except Exception as error:
        if not is_disk_full_error(error):
            raise
        print("error: the disk is full. Free some space and rerun the command.", file=sys.stderr)
        sys.exit(EXIT_FAILURE)


def _configure_logging(flags_by_name: Mapping[str, str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(TerminalFormatter(flags_by_name))
    logger = logging.getLogger("stylecap")
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def _select_stdout(command: Callable[..., Any]) -> Any:
    """Return a stream that escapes control characters, except for help and redirected data."""
    is_redirected_data = command in (caption, restyle, translate) and not sys.stdout.isatty()
    if is_builtin_command(command) or is_redirected_data:  # help uses escape codes for color
        return sys.stdout
    return EscapingStream(sys.stdout)
