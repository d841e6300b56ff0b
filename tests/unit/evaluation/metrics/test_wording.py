from stylecap.evaluation.metrics.wording import (
    compute_copy_rates,
    detect_degenerate_captions,
    detect_rare_phrases,
    find_most_common_opening,
    find_most_common_trigram,
)

CAPTIONS = ["The dog ran and the dog ran.", "The dog ran to the.", "A cat", "A cat sat."]


def test_repeated_and_truncated_captions_are_detected():
    assert detect_degenerate_captions(CAPTIONS, "en") == {
        "repeating": [True, False, False, False],
        "unfinished": [False, True, True, False],
    }


def test_most_common_trigram_counts_each_caption_once():
    assert find_most_common_trigram(CAPTIONS, "en") == ("the dog ran", 0.5)


def test_copy_rates_count_long_ngrams_and_exact_matches():
    corpus = ["Once upon a time there lived a king.", "The end."]
    captions = ["Once upon a time there lived two dogs.", "The end!", "A dog."]
    rates = compute_copy_rates(captions, corpus, "en")
    assert rates["copied"].tolist() == [0.75, 0, 0]
    assert rates["recited"].tolist() == [False, True, False]


def test_most_common_opening_ignores_later_phrases():
    captions = ["A dog ran far.", "A dog ran.", "Then a dog ran.", "Hello."]
    assert find_most_common_opening(captions, "en") == ("a dog ran", 0.5)


def test_rare_phrase_is_once_in_the_corpus_and_in_no_plain_caption():
    corpus = ["Once upon a time, a king.", "Once upon a time.", "He had lost his way in the woods."]
    captions = ["Once upon a time.", "A dog had lost his way.", "A way in the woods."]
    flags = detect_rare_phrases(captions, corpus, ["One way in the woods."], "en")
    assert flags == [False, True, False]
