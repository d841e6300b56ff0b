"""The user docs' commands and Python blocks, on synthetic files with the documented names."""

import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import stylecap
from stylecap.artifacts.serialization import load_captioner, save_styles
from stylecap.cli import app
from stylecap.config import DlnSettings, NmtSettings, merge_settings, parse_settings
from stylecap.data.synthetic import CAPTIONER_OVERRIDES, PIVOT_OVERRIDES, TRANSLATOR_OVERRIDES

REPOSITORY_ROOT = Path(__file__).parents[2]
# These commands run indefinitely or for long, so they are only parsed. Other tests run them.
PARSE_ONLY_PATTERN = re.compile(
    r"stylecap (serve|ui|sweep)|--translator|^ray | starter\b"
    r"|stylecap (?:(?:caption|restyle)(?!.*--model)|add-style --)"  # these default to the starter
)
DOCUMENTED_PATHS_BY_SOURCE = {
    "images": ["photos", "flickr8k/images"],
    "images/test-000.png": ["holiday.jpg", "album/first.png", "dog.jpg", "beach.png"],
    "train.en.txt": ["captions.txt", "flickr8k/train.token.txt"],
    "train.zh.txt": ["captions.zh.txt"],
    "pairs.zh": ["train.zh"],
    "pairs.en": ["train.en", "english_captions.txt"],
    "styles/fairy_tales.txt": ["fairy_tales/book.txt", "styles/fairy_tales.txt", "tales/book.txt"],
    "styles/lyrics.txt": ["blog.txt", "my_blog/post.txt", "lyrics/book.txt", "styles/humor.txt"],
}
REDUCED_DATA_OVERRIDES = {"calibration.photos": 0, "writing.sentences": 40, "writing.held_out": 4}
OVERRIDES_BY_COMMAND = {
    "train dln": merge_settings(CAPTIONER_OVERRIDES, REDUCED_DATA_OVERRIDES),
    "train pivot": merge_settings(PIVOT_OVERRIDES["small"], REDUCED_DATA_OVERRIDES),
    "train nmt": TRANSLATOR_OVERRIDES["small"],
    "add-style": REDUCED_DATA_OVERRIDES,
}
OVERRIDES_BY_SETTINGS_CLASS = {
    DlnSettings: OVERRIDES_BY_COMMAND["train dln"],
    NmtSettings: OVERRIDES_BY_COMMAND["train nmt"],
}
USER_DOCS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def find_commands(page):
    blocks = "".join(find_code_blocks(page, "sh"))
    return re.findall(r"^(?:stylecap|ray job submit) .*", blocks.replace("\\\n", ""), re.MULTILINE)


def parse_arguments(command):
    """Return the arguments of `command`, with globs expanded, without its budget or redirection."""
    command = re.sub(r"ray job submit -- python jobs/train_(\w+).py", r"stylecap train \1", command)
    command = re.sub(r"--(workers|minutes) \d+|> \S+", "", command)
    arguments = []
    for word in shlex.split(command, comments=True)[1:]:
        arguments += map(str, Path().glob(word)) if "*" in word else [word]
    return arguments


@pytest.fixture
def input_files(synthetic_dataset, tmp_path, monkeypatch):
    """The working directory holds the inputs that the docs name."""
    monkeypatch.chdir(tmp_path)
    for source, names in DOCUMENTED_PATHS_BY_SOURCE.items():
        for path in map(Path, names):
            path.parent.mkdir(exist_ok=True)
            path.symlink_to(synthetic_dataset.directory / source)
    for name, source in (("test.zh", "pairs.zh"), ("test.en", "pairs.en")):
        Path(name).write_text(
            "".join((synthetic_dataset.directory / source).read_text().splitlines(True)[:5])
        )
    test_captions = (synthetic_dataset.directory / "test.en.txt").read_text().splitlines(True)
    Path("flickr8k/dev.token.txt").write_text(test_captions[0])
    # One page scores this file and another overwrites it, so it has the keys of `caption`'s output.
    record = {"image": "test-000.png", "style": "plain", "caption": "A red square."}
    Path("captions.jsonl").write_text(json.dumps(record))
    pairs = (f"Satz Nummer {index}.\tSentence number {index}.\n" for index in range(100))
    Path("pairs.tsv").write_text("".join(pairs))


@pytest.fixture
def trained_models(input_files, small_model_directory, paper_model_directory):
    """The working directory also holds the models that the docs name."""
    shutil.copytree(paper_model_directory, "runs/paper", ignore=shutil.ignore_patterns("lyrics.*"))
    model = Path(shutil.copytree(small_model_directory, "runs/captioner"))
    save_styles([replace(load_captioner(model).styles[0], name="humor")], model)


@pytest.fixture
def short_training(monkeypatch):
    """`stylecap.train` takes two steps with small networks, in this process."""
    original_train = stylecap.train

    def train_two_steps(settings):
        overrides = OVERRIDES_BY_SETTINGS_CLASS[type(settings)] | {"workers": 0, "steps": 2}
        # The sections hold the defaults of the original preset, which `overrides` may replace.
        values = settings.to_dict()
        values = {key: value for key, value in values.items() if not isinstance(value, dict)}
        values.pop("base_model", None)
        return original_train(parse_settings(type(settings), values, overrides, {"minutes": None}))

    monkeypatch.setattr(stylecap, "train", train_two_steps)


@pytest.fixture
def registered_captioner(input_files, short_training, home_directory, monkeypatch):
    """A captioner in `runs/captioner`, which is also `models:/captioner@champion`."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home_directory / 'mlflow.db'}")
    styles = ["styles/fairy_tales.txt", "styles/humor.txt"]
    inputs = {"images": ["photos"], "captions": ["captions.txt"], "styles": styles}
    outputs = {"out": "runs/captioner", "register": "captioner@champion"}
    stylecap.train(DlnSettings(**inputs, **outputs))


COMMAND_PAGES = [page for page in USER_DOCS if find_commands(page)]
PYTHON_PAGES = [page for page in USER_DOCS if find_code_blocks(page, "python")]


@pytest.mark.parametrize("page", COMMAND_PAGES, ids=lambda page: page.name)
def test_shell_commands_run(page, trained_models, run_cli):
    for command in find_commands(page):
        arguments = parse_arguments(command)
        if PARSE_ONLY_PATTERN.search(command):
            app.parse_args(arguments, exit_on_error=False)
            continue
        for name, overrides in OVERRIDES_BY_COMMAND.items():
            if command.startswith(f"stylecap {name}"):
                Path("overrides.yaml").write_text(yaml.safe_dump(overrides))
                arguments += ["--workers", 0, "--steps", 2, "--overwrite"]
                arguments += ["--config", "overrides.yaml"]
        if arguments[0] == "evaluate":
            arguments.append("--no-meteor")
        result = run_cli(*arguments)
        assert result.returncode == 0, f"{command}\n{result.stderr}"


@pytest.mark.parametrize("page", PYTHON_PAGES, ids=lambda page: page.name)
def test_python_blocks_run(page, registered_captioner, short_training):
    namespace = {}  # a page's blocks share it
    for block in find_code_blocks(page, "python"):
        exec(compile(block, f"<Python block of {page.name}>", "exec"), namespace)
        for output_directory in re.findall(r'\bout="(.*?)"', block):
            assert Path(output_directory, "model.json").is_file()
