"""Each translation is one line, so that output lines stay aligned with input lines."""

from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from stylecap.inference.translator import Translator
from stylecap.text.tokenizer_training import train_translation_tokenizer

NEWLINE_TOKEN_ID = 200


@pytest.fixture(scope="module", params=["en", "fr", "zh", "ja"])
def translator_stub(request):
    tokenizer = train_translation_tokenizer(
        ["text"], request.param, 300, word_level=False, is_target=True
    )
    assert tokenizer.decode([NEWLINE_TOKEN_ID]) == "\n"
    return SimpleNamespace(artifact=SimpleNamespace(target_tokenizer=tokenizer))


@given(token_ids=st.lists(st.integers(2, 257)))
@example(token_ids=[70, NEWLINE_TOKEN_ID, 70])
def test_any_token_sequence_decodes_to_one_line(translator_stub, token_ids):
    text = Translator._decode_line(translator_stub, token_ids)
    assert text.splitlines() == ([text] if text else [])
