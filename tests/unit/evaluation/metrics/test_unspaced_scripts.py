"""Scores for scripts that have no spaces between words."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stylecap.evaluation.evaluator import CaptionEvaluator
from stylecap.evaluation.metrics.ptb_tokenizer import tokenize_caption
from stylecap.evaluation.metrics.translation import score_translations

# A reference, a similar caption, and an unrelated one.
TEXTS = {
    "th": ("นกสีขาวบินอยู่เหนือทะเล", "นกสีดำบินอยู่เหนือทะเล", "เด็กอ่านหนังสือในห้อง"),
    "lo": ("ນົກສີຂາວບິນຢູ່ເທິງທະເລ", "ນົກສີດຳບິນຢູ່ເທິງທະເລ", "ເດັກອ່ານປຶ້ມໃນຫ້ອງ"),
    "km": ("បក្សីពណ៌សហើរលើសមុទ្រ។", "បក្សីពណ៌ខ្មៅហើរលើសមុទ្រ។", "ក្មេងអានសៀវភៅ។"),
    "my": ("ငှက်ဖြူပင်လယ်ပေါ်မှာပျံနေသည်။", "ငှက်နက်ပင်လယ်ပေါ်မှာပျံနေသည်။", "ကလေးစာဖတ်တယ်။"),
    "ja": ("しろいとりがうみをとぶ。", "くろいとりがうみをとぶ。", "子供が本を読む。"),
    "zh": ("20只白色的鸟在海上飞翔。", "20只黑色的鸟在海上飞翔。", "孩子穿着T恤看书。"),
}


@pytest.mark.parametrize("language", TEXTS)
def test_bleu_is_100_for_exact_and_partial_for_similar_translation(language):
    reference, similar, _ = TEXTS[language]
    assert score_translations([reference], [reference], language)["bleu"] == pytest.approx(100)
    assert 30 < score_translations([similar], [reference], language)["bleu"] < 100


@pytest.mark.parametrize("language", TEXTS)
def test_similar_caption_gets_partial_credit(language):
    reference, similar, unrelated = TEXTS[language]
    evaluator = CaptionEvaluator([[reference], [unrelated]], language)
    scores = evaluator.compute_scores("plain", [similar, unrelated], java=False)
    assert 0.3 < scores["bleu_4"].get_per_image_values()[0] < 1
    assert scores["cider"].get_per_image_values()[0] > 1
    assert float(scores["unfinished"]) == float(scores["repeating"]) == 0


@settings(derandomize=True, max_examples=60, deadline=None)
@given(language=st.sampled_from(list(TEXTS)), data=st.data())
def test_tokens_do_not_depend_on_spacing(language, data):
    text = data.draw(st.sampled_from(TEXTS[language]))
    separators = st.sampled_from(["", " ", "\u3000", "\u200b"])
    spaced_text = "".join(character + data.draw(separators) for character in text)
    assert tokenize_caption(spaced_text, language) == tokenize_caption(text, language)


def test_spaced_languages_keep_word_tokens():
    assert tokenize_caption("흰 새가 바다 위를 난다.", "ko") == [
        "흰",
        "새가",
        "바다",
        "위를",
        "난다",
    ]
    assert tokenize_caption("A sign that says 出口 on a wall.")[3:6] == ["says", "出口", "on"]
