"""Token-level bans, with each family of tokenizer."""

import json
from types import SimpleNamespace

import pytest
import tokenizers
import torch
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from stylecap.config.generation import GenerationConfig
from stylecap.inference.caption_constraints import CaptionLogitsProcessorFactory
from stylecap.inference.generation_request import GenerationRequest
from stylecap.text.tokenizer import Tokenizer, TokenizerConfig
from stylecap.text.tokenizer_training import train_subword_tokenizer, train_word_tokenizer
from stylecap.text.words import split_words

CORPUS = ["a red dog and a shit kiss cat.", "shit", "kiss", "dogs"] * 5
CONFIG = TokenizerConfig(language="en")
TRAINER_OPTIONS = {"special_tokens": ["<s>", "</s>", "<unk>"], "show_progress": False}


def train_sentencepiece(*, uses_metaspace):
    tokenizer = tokenizers.Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.train_from_iterator(CORPUS, trainers.BpeTrainer(**TRAINER_OPTIONS))
    config = json.loads(tokenizer.to_str())
    vocabulary = config["model"]["vocab"]
    for token in (*(f"<0x{byte:02X}>" for byte in range(256)), "shit", "kiss"):
        vocabulary.setdefault(token, len(vocabulary))
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(config))
    if uses_metaspace:
        tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
        return tokenizer
    tokenizer.pre_tokenizer = None  # as in Llama 2
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    return tokenizer


def train_wordpiece():
    tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.train_from_iterator(CORPUS, trainers.WordPieceTrainer(**TRAINER_OPTIONS))
    return tokenizer


TOKENIZER_FACTORIES = {
    "byte_level": lambda: train_subword_tokenizer(CORPUS, CONFIG, 400).backend,
    "word_level": lambda: train_word_tokenizer(CORPUS, CONFIG, 400, 2).backend,
    "metaspace": lambda: train_sentencepiece(uses_metaspace=True),
    "llama": lambda: train_sentencepiece(uses_metaspace=False),
    "wordpiece": train_wordpiece,
}


@pytest.fixture(params=TOKENIZER_FACTORIES)
def tokenizer(request):
    return Tokenizer(TOKENIZER_FACTORIES[request.param](), CONFIG)


def decode_next_word(tokenizer, prefix, ranked_pieces, generation_request=None):
    """Decode one greedy step that prefers `ranked_pieces`; unfiltered without a request."""
    scores = torch.full((1, 1, len(tokenizer)), -100.0)
    for rank, piece in enumerate(ranked_pieces):
        scores[..., tokenizer.pieces.index(piece)] = -rank
    prefix_ids = [tokenizer.pieces.index(piece) for piece in prefix]
    if generation_request:
        artifact = SimpleNamespace(
            generation=GenerationConfig(),
            language="en",
            max_length=20,
            tokenizer=tokenizer,
            keywords=None,
            styles=[SimpleNamespace(verse=False)],
        )
        process_logits = CaptionLogitsProcessorFactory(artifact, torch.device("cpu"))(
            [generation_request]
        )
        process_logits(scores, torch.tensor([[prefix_ids]], dtype=torch.long), torch.arange(1))
    return split_words(tokenizer.decode([*prefix_ids, int(scores.argmax())]), "en")[-1]


def test_pieces_concatenate_to_the_text(tokenizer):
    (token_ids,) = tokenizer.encode(["a dog and cat dogs."])
    assert "".join(tokenizer.pieces[index] for index in token_ids).lstrip() == "a dog and cat dogs."
    assert tokenizer.pieces[tokenizer.start_id] == tokenizer.pieces[tokenizer.end_id] == ""


def test_byte_fallback_pieces_are_decoded():
    tokenizer = Tokenizer(TOKENIZER_FACTORIES["llama"](), CONFIG)
    token_ids = map(tokenizer.backend.token_to_id, ["<0x0A>", "<0xE4>", "▁"])
    assert [tokenizer.pieces[index] for index in token_ids] == ["\n", "\ufffd", " "]


def test_offensive_token_is_banned(tokenizer):
    assert decode_next_word(tokenizer, [" a"], [" shit", " dog"]) == "shit"
    assert decode_next_word(tokenizer, [" a"], [" shit", " dog"], GenerationRequest()) == "dog"


def test_romantic_token_is_banned_only_for_a_child(tokenizer):
    assert decode_next_word(tokenizer, [" a"], [" kiss", " dog"], GenerationRequest()) == "kiss"
    assert (
        decode_next_word(tokenizer, [" a"], [" kiss", " dog"], GenerationRequest(shows_child=True))
        == "dog"
    )


@pytest.mark.parametrize("family", ["metaspace", "llama"])
@pytest.mark.parametrize("prefix", [[], [" a", " "]])
@pytest.mark.parametrize("word", ["shit", "kiss"])
def test_token_without_leading_space_is_banned_at_word_start(family, prefix, word):
    tokenizer = Tokenizer(TOKENIZER_FACTORIES[family](), CONFIG)
    assert decode_next_word(tokenizer, prefix, [word, " dog"]) == word
    assert (
        decode_next_word(tokenizer, prefix, [word, " dog"], GenerationRequest(shows_child=True))
        == "dog"
    )


def test_styled_caption_may_name_only_a_detected_color(tokenizer):
    for keyword, expected in (("red", "red"), ("cat", "dog")):
        generation_request = GenerationRequest(keywords=[keyword], style_weights=[1.0])
        assert decode_next_word(tokenizer, [" a"], [" red", " dog"], generation_request) == expected
