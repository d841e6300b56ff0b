"""The readers on published datasets, which are not in the repository."""

import json

import pytest

from stylecap.data.readers.captions import read_captions
from stylecap.data.readers.options import ReadOptions
from stylecap.data.readers.skipped import SkipCounts
from stylecap.data.readers.style_text import read_style_corpus


@pytest.mark.parametrize("name", ["dev.token.txt", "dev.zh.txt"])
def test_flickr8k_has_five_captions_per_image(real_data_directory, name):
    images = read_captions(real_data_directory / "flickr8k" / name)
    assert [len(image.captions) for image in images] == [5] * 1000


def test_real_lyrics_lose_their_license_and_keep_their_lines(real_data_directory):
    path = real_data_directory / "styles" / "lyrics"
    lyrics = read_style_corpus(path, "en", ReadOptions(), SkipCounts())
    assert not any("gutenberg" in sentence.lower() for sentence in lyrics.sentences)
    assert sum("\n" in sentence for sentence in lyrics.sentences) > 0.8 * len(lyrics.sentences)


@pytest.mark.parametrize(
    ("name", "kind", "count", "prefix"),
    [
        ("ai_challenger_eval_references.json", "captions", 15, "d9a9a8cf"),
        ("ai_challenger_valid.en.sgm", "text", 8000, "Do you think"),
        ("dialogue_gbk.csv", "pairs", 199, "天哪"),
        ("flickr30k_results.csv", "captions", 2, "1000092795.jpg"),
        ("hsk_tabs.csv", "pairs", 200, "他感冒了"),
        ("kaggle_flickr8k_captions.txt", "captions", 50, "1000268201"),
        ("karpathy_dataset_flickr8k.json", "captions", 15, "2513260012"),
        ("tatoeba_manythings.txt", "pairs", 300, "嗨"),
        ("translation2019zh.json", "pairs", 100, "美国"),
        ("vg_paragraphs_v1.json", "captions", 1, "2356347.jpg"),
    ],
)
def test_real_layouts_need_no_flag(real_data_directory, run_cli, name, kind, count, prefix):
    inspection = json.loads(
        run_cli("inspect", real_data_directory / "formats" / name, "--json").stdout
    )
    assert (inspection["kind"], inspection["count"]) == (kind, count)
    assert next(iter(inspection["records"][0].values())).startswith(prefix)
