"""Preparing a corpus for training."""

import json
import pickle

import pytest

from stylecap.artifacts.migrations import get_format_1_checkpoint_name, migrate_checkpoint_directory
from stylecap.config import NmtSettings, parse_settings
from stylecap.recipes import translation
from stylecap.recipes.translation.corpus import prepare_corpus
from stylecap.text.tokenizer_training import train_translation_tokenizer


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Settings for 500 English-Chinese pairs, whose targets have spaces next to CJK characters."""
    monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / "home"))
    templates = {
        "source": "I bought {} red apples today.\n",
        "target": "我今天买了 {} 个红苹果。\n",
    }
    for side, template in templates.items():
        (tmp_path / side).write_text("".join(map(template.format, range(500))), "utf-8")
    values = {"languages": "en-zh", "corpus.vocabulary": 300, "steps": 20, "out": tmp_path / "out"}
    return parse_settings(NmtSettings, values | {side: tmp_path / side for side in templates})


class InterruptedRunner:
    """Raises `KeyboardInterrupt` after the second shard of its first call."""

    def __init__(self):
        self.shard_counts = []

    def map_shards(self, function, shards, label):
        self.shard_counts.append(len(shards))
        for index, shard in enumerate(shards):
            if index == 2 and len(self.shard_counts) == 1:
                raise KeyboardInterrupt
            pickle.loads(pickle.dumps(function))(shard)


def test_interrupted_tokenization_resumes_with_the_same_result(settings, monkeypatch, tmp_path):
    for module in ("data.datasets", "recipes.translation.shards"):
        monkeypatch.setattr(f"stylecap.{module}.PAIRS_PER_SHARD", 100)
    runner = InterruptedRunner()

    def read_first_batch(home_name):
        monkeypatch.setenv("STYLECAP_HOME", str(tmp_path / home_name))
        dataset = prepare_corpus(settings, runner).dataset
        sides = dataset.train.read_pairs(dataset.sampler.sample_batch(0, 0))
        return [token_ids.tolist() for side in sides for token_ids in side]

    with pytest.raises(KeyboardInterrupt):
        read_first_batch("interrupted")
    resumed_batch = read_first_batch("interrupted")
    assert resumed_batch == read_first_batch("interrupted") == read_first_batch("uninterrupted")
    assert runner.shard_counts == [5, 3, 5]


@pytest.fixture
def format_1_task(settings):
    """The task of `settings` in format 1, which normalized targets like sources."""
    tokenizers = tuple(
        train_translation_tokenizer(
            path.read_text("utf-8").splitlines(), language, 300, word_level=False, is_target=False
        )
        for path, language in [
            (settings.parallel_data.source, "en"),
            (settings.parallel_data.target, "zh"),
        ]
    )
    return translation.build_translation_task(settings, prepare_corpus(settings, None, tokenizers))


def write_format_1_state(directory, *, finished=False):
    directory.mkdir(parents=True)
    state = {"step": 11, "finished": finished, "layout": "--workers 0"}
    (directory / "state.json").write_text(json.dumps(state))


def test_format_1_run_keeps_its_tokenizer_across_interruptions(settings, format_1_task, tmp_path):
    current = translation.prepare(settings, None)
    assert current.task != format_1_task
    name = get_format_1_checkpoint_name(format_1_task, current.budget)
    write_format_1_state(directory := tmp_path / "home/stages" / name)

    resumed = translation.prepare(settings, None)
    assert resumed.task == format_1_task
    assert resumed.corpus.tokenizers[1].config.normalization == "collapse_spacing"

    migrate_checkpoint_directory(directory, directory.with_name("translator-migrated"))
    assert translation.prepare(settings, None).task == format_1_task


@pytest.mark.parametrize(("suffix", "finished"), [("-other", False), ("", True)])
def test_unrelated_or_finished_format_1_run_is_ignored(
    settings, format_1_task, tmp_path, suffix, finished
):
    expected = translation.prepare(settings, None)
    name = get_format_1_checkpoint_name(format_1_task, expected.budget) + suffix
    write_format_1_state(tmp_path / "home/stages" / name, finished=finished)
    assert translation.prepare(settings, None).task == expected.task
