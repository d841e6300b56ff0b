"""Lemmatization."""

import pytest

from stylecap.text.words import lemmatize_word


@pytest.mark.parametrize("forms", ["play plays playing", "sit sat sitting", "ski skis skiing"])
def test_verb_forms_share_a_lemma(forms):
    assert len({lemmatize_word(word, "en") for word in forms.split()}) == 1
