"""Keyword augmentation and logit bias from the target language's mention rates."""

from itertools import chain

from hypothesis import given
from hypothesis import strategies as st

from stylecap.recipes.pivot.mention_prior import estimate_mention_rates

VOCABULARY_SIZE = 6
BLACK, DOG, RUN, PLAY, BOY, CHILD = range(VOCABULARY_SIZE)
DOG_CAPTIONS = [(BLACK, DOG, RUN, PLAY), *[(DOG, RUN, PLAY)] * 4]
CAPTIONS_BY_IMAGE = [DOG_CAPTIONS, [(BOY, PLAY), (BOY, RUN), (CHILD, PLAY)]] * 100
TARGET_SENTENCES = [(BLACK, DOG, RUN), (BOY, RUN), (CHILD, PLAY)] * 50

keyword_sequences = st.lists(st.integers(0, 5), unique=True, max_size=4).map(tuple)
sentence_lists = st.lists(keyword_sequences, min_size=1)


def test_augmentation_inserts_a_frequently_mentioned_keyword_in_order():
    prior = estimate_mention_rates([DOG_CAPTIONS] * 100, TARGET_SENTENCES, VOCABULARY_SIZE)
    captions, *_ = prior.augment_captions(1.3)
    assert all(caption[:2] == (BLACK, DOG) for caption in captions)


def test_augmentation_never_combines_mutually_exclusive_keywords():
    prior = estimate_mention_rates(CAPTIONS_BY_IMAGE, TARGET_SENTENCES, VOCABULARY_SIZE)
    captions = list(chain(*prior.augment_captions(9)))
    assert any({CHILD, PLAY} <= set(caption) for caption in captions)
    assert not any({BOY, CHILD} <= set(caption) for caption in captions)


def test_logit_bias_favors_keywords_that_the_target_text_mentions_more_often():
    prior = estimate_mention_rates(CAPTIONS_BY_IMAGE, TARGET_SENTENCES, VOCABULARY_SIZE)
    logit_bias = prior.compute_logit_bias(list(chain(*CAPTIONS_BY_IMAGE)))
    assert logit_bias[PLAY] < 0 < logit_bias[BLACK]


@given(st.lists(sentence_lists, min_size=1), sentence_lists)
def test_augmentation_preserves_order_and_adds_only_keywords_of_the_same_image(
    captions_by_image, target_sentences
):
    prior = estimate_mention_rates(captions_by_image, target_sentences, VOCABULARY_SIZE)
    for originals, results in zip(captions_by_image, prior.augment_captions(2), strict=True):
        for original, result in zip(originals, results, strict=True):
            assert tuple(keyword for keyword in result if keyword in original) == original
            assert len(result) == len(set(result) & set().union(*originals))
