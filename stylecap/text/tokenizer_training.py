"""Learning a tokenizer's vocabulary from text."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, trainers

from stylecap.text.special_tokens import NUM_SPECIAL_TOKENS
from stylecap.text.tokenizer import Tokenizer, TokenizerConfig
from stylecap.text.words import UNSPACED_LANGUAGES

# In the order of their ids, which `special_tokens` defines.
_START_TOKEN, _END_TOKEN, _UNKNOWN_TOKEN = _SPECIAL_TOKENS = "<s>", "</s>", "<unk>"
# With no spaces to stop them, BPE merges would grow into phrases. This allows two CJK characters.
_MAX_UNSEGMENTED_TOKEN_BYTES = 7
_MID_SENTENCE_WORD = regex.compile(r"(?<=[\p{L},] )\p{L}+")


def train_subword_tokenizer(
    texts: Iterable[str], config: TokenizerConfig, vocabulary_size: int
) -> Tokenizer:
    """Learn a byte-level BPE of at most `vocabulary_size` tokens from normalized `texts`."""
    is_unsegmented = config.language in UNSPACED_LANGUAGES and not config.use_word_segmentation
    backend = tokenizers.Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel()
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_size,
        min_frequency=2,
        max_token_length=_MAX_UNSEGMENTED_TOKEN_BYTES if is_unsegmented else None,
        special_tokens=[_START_TOKEN, _END_TOKEN],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(map(config.segment_text, texts), trainer)
    return Tokenizer(backend, config)


def train_word_tokenizer(
    texts: Iterable[str],
    config: TokenizerConfig,
    max_words: int,
    min_count: int,
    base: Tokenizer | None = None,
) -> Tokenizer:
    """Learn the `max_words` most frequent lower-cased words that occur `min_count` times.

    `texts` are normalized. The words of the tokenizer `base` are included, and keep their ids.
    """
    counts = Counter(word for text in texts for word in config.split_into_words(text))
    new_words = [word for word, count in counts.most_common(max_words) if count >= min_count]
    base_ids = base.backend.get_vocab() if base else {}
    words = dict.fromkeys(
        [*_SPECIAL_TOKENS, *sorted(base_ids, key=base_ids.__getitem__), *new_words]
    )
    token_ids = {word: index for index, word in enumerate(words)}
    backend = tokenizers.Tokenizer(models.WordLevel(token_ids, unk_token=_UNKNOWN_TOKEN))
    backend.add_special_tokens(list(_SPECIAL_TOKENS))
    return Tokenizer(backend, config)


def train_translation_tokenizer(
    texts: Sequence[str], language: str, vocabulary_size: int, *, word_level: bool, is_target: bool
) -> Tokenizer:
    """Learn at most `vocabulary_size` tokens for one side of a corpus, from unnormalized `texts`.

    `word_level` selects lower-cased words with truecasing instead of subwords. With `is_target`,
    subwords preserve the spacing of the text, since a model generates only what its targets have.
    """
    config = TokenizerConfig(
        language=language,
        use_word_segmentation=word_level,
        normalization="preserve_spacing" if is_target and not word_level else "collapse_spacing",
    )
    texts = config.normalize_texts(texts)
    if not word_level:
        return train_subword_tokenizer(texts, config, vocabulary_size)
    backend = train_word_tokenizer(texts, config, vocabulary_size - NUM_SPECIAL_TOKENS, 1).backend
    forms = _find_truecase_forms(texts, backend.get_vocab())
    return Tokenizer(backend, config.model_copy(update={"truecase_forms": forms}))


def _find_truecase_forms(texts: Sequence[str], vocabulary: dict[str, int]) -> dict[str, str]:
    """Map each word of `vocabulary` to its most frequent mid-sentence form, if capitalized."""
    # A line that is entirely in lower case says nothing about the case of its names.
    cased_text = "\n".join(text for text in texts if not text.islower())
    counts = Counter(_MID_SENTENCE_WORD.findall(cased_text))
    forms = {form.lower(): form for form, _ in reversed(counts.most_common())}
    return {word: form for word, form in forms.items() if word != form and word in vocabulary}
