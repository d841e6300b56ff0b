"""Generate `settings.md` and `api.md` from the package's config classes and docstrings.

Run it with `make docs`. A test fails if the committed pages differ from its output.
"""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import stylecap
from stylecap.config import (
    AddStyleSettings,
    Config,
    DlnSettings,
    NmtSettings,
    PivotSettings,
    RunSettings,
    flatten_settings,
)
from stylecap.config.evaluation import EvaluationConfig
from stylecap.config.presets import list_preset_names, load_preset
from stylecap.inference.captioner import Caption, Captioner
from stylecap.inference.translator import Translator

DOCS_DIRECTORY = Path(__file__).parent
GENERATED_NOTICE = "<!-- Generated from the source by `make docs`. Do not edit. -->"

SETTINGS_INTRODUCTION = """\
# Settings

Give a setting as `--set key=value`, in a YAML file (`--config FILE.yaml`), or as a keyword argument
in Python. The most common ones also have a flag, which `--help` lists. `--set` overrides a flag,
and a flag overrides the file. A dotted key is a nested mapping: `decoder.batch=32` is
`decoder: {batch: 32}` in YAML, and `decoder={"batch": 32}` in Python.

An unknown key is an error. So is a key that the preset does not use: if a row names presets, only
those accept its key. The defaults are for English with styles. The
[preset files](../stylecap/config/presets/) have the few that differ otherwise."""

API_INTRODUCTION = """\
# Python API

Everything on this page is public, and stays compatible. Other names in the package may change."""

# Some defaults depend on whether a run has styles, and styles require the other inputs.
PLACEHOLDER_INPUTS = {
    **dict.fromkeys(["out", "model", "source", "target", "text"], "path"),
    **{key: ["path"] for key in ("images", "captions", "styles")},
}

PUBLIC_MEMBERS: Mapping[type, Sequence[str]] = {
    Captioner: ("caption", "stream", "styles", "language"),
    Caption: (),
    Translator: ("translate", "stream"),
}


def format_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table of `rows` under `headings`."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        f"| {' | '.join(cell.replace('|', r'\|') for cell in line)} |" for line in lines
    )


def format_value(value: object) -> str:
    """Return `value` as it is written in YAML, in backticks, or "none" if it is empty."""
    if value in (None, [], ()):
        return "none"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def get_defaults_by_key(settings_class: type[RunSettings]) -> dict[str, dict[str, Any]]:
    """Return the default value of each key, for each preset of `settings_class` that uses it."""
    defaults: dict[str, dict[str, Any]] = defaultdict(dict)
    keys = dict(settings_class.iterate_keys())
    for preset in list_preset_names(settings_class.PRESET_FILE):
        model_type = load_preset(settings_class.PRESET_FILE, preset).model_type
        inputs = {
            key: value
            for key, value in PLACEHOLDER_INPUTS.items()
            if key in keys and settings_class.is_key_used(key, model_type)
        }
        settings = settings_class(preset=preset, **inputs)
        for key, value in flatten_settings(settings.to_dict()).items():
            defaults[key][preset] = None if key in inputs else value
    return defaults


def format_defaults(values_by_preset: Mapping[str, Any], preset_count: int) -> str:
    """Return the distinct defaults of a key, with their presets unless all share one default."""
    presets_by_value = defaultdict(list)
    for preset, value in values_by_preset.items():
        presets_by_value[format_value(value)].append(preset)
    if len(presets_by_value) == 1 and len(values_by_preset) == preset_count:
        return next(iter(presets_by_value))
    return "<br>".join(f"{text} ({', '.join(names)})" for text, names in presets_by_value.items())


def list_setting_rows(settings_class: type[RunSettings]) -> list[tuple[str, str, str]]:
    """Return the key, the defaults and the description of each setting that some preset uses."""
    defaults = get_defaults_by_key(settings_class)
    preset_count = len(list_preset_names(settings_class.PRESET_FILE))
    return [
        (f"`{key}`", format_defaults(defaults[key], preset_count), field.description or "")
        for key, field in settings_class.iterate_keys()
        if key in defaults and key not in ("preset", "out")
    ]


def generate_settings_page() -> str:
    """Return the text of `settings.md`."""
    headings = "Key", "Default", "Description"
    common_rows = [
        (f"`{key}`", "" if field.is_required() else format_value(field.default), field.description)
        for key, field in RunSettings.iterate_keys()
    ]
    sections = [SETTINGS_INTRODUCTION, "## All runs", format_table(headings, common_rows)]
    for command, settings_class in {
        "train dln": DlnSettings,
        "train nmt": NmtSettings,
        "train pivot": PivotSettings,
        "add-style": AddStyleSettings,
    }.items():
        rows = [row for row in list_setting_rows(settings_class) if row not in common_rows]
        sections += [f"## `stylecap {command}`", format_table(headings, rows)]
    return "\n\n".join([GENERATED_NOTICE, *sections]) + "\n"


def format_docstring(documented: object) -> str:
    """Return the docstring of `documented`, with its indented examples in code fences."""
    return re.sub(
        r"(?m)^    \S.*(?:\n+    .*)*",
        lambda match: f"```py\n{inspect.cleandoc('\n' + match[0])}\n```",
        inspect.getdoc(documented) or "",
    )


def format_signature(name: str, function: Callable[..., object]) -> str:
    """Return the signature of `function` under `name`, without `self`, in a code fence."""
    source = inspect.getsource(function)
    header = re.search(r"def \w+(\(.*?\) -> .*?):\n", source, re.DOTALL)
    assert header is not None, f"{name} has no return annotation"
    signature = re.sub(r"\s+", " ", header[1]).replace("( ", "(").replace(", )", ")")
    return f"```py\n{name}{re.sub(r'self,? ?', '', signature).replace(' )', ')')}\n```"


def iterate_class_sections(documented_class: type, members: Sequence[str]) -> Iterator[str]:
    """Yield the headings and paragraphs that document `members` of `documented_class`."""
    yield f"## `{documented_class.__name__}`"
    yield format_docstring(documented_class).partition("\n\n")[0]
    for name in members:
        member = getattr(documented_class, name)
        yield f"### `{documented_class.__name__}.{name}`"
        if not isinstance(member, property):
            yield format_signature(name, member)
        yield format_docstring(member)


def format_options_table(config_class: type[Config]) -> str:
    """Return a table of the fields of `config_class`."""
    rows = [
        (f"`{key}`", format_value(field.default), field.description or "")
        for key, field in config_class.iterate_keys()
    ]
    return format_table(("Option", "Default", "Description"), rows)


def generate_api_page() -> str:
    """Return the text of `api.md`."""
    sections = [GENERATED_NOTICE, API_INTRODUCTION]
    for name, function in inspect.getmembers(stylecap, inspect.isfunction):
        sections += [f"## `stylecap.{name}`", format_signature(name, function)]
        sections.append(format_docstring(function))
        if function is stylecap.evaluate:
            sections.append(format_options_table(EvaluationConfig))
    for documented_class, members in PUBLIC_MEMBERS.items():
        sections += iterate_class_sections(documented_class, members)
    errors = [stylecap.UserError, *stylecap.UserError.__subclasses__()]
    error_rows = [
        (f"`{error.__name__}`", format_docstring(error))
        for error in errors
        if error.__module__ == "stylecap.errors"
    ]
    sections += ["## Errors", "These classes are in `stylecap.errors`."]
    sections.append(format_table(("Class", "Meaning"), error_rows))
    return "\n\n".join(sections) + "\n"


GENERATORS_BY_FILE_NAME = {"settings.md": generate_settings_page, "api.md": generate_api_page}

if __name__ == "__main__":
    for file_name, generate_page in GENERATORS_BY_FILE_NAME.items():
        (DOCS_DIRECTORY / file_name).write_text(generate_page(), encoding="utf-8")
