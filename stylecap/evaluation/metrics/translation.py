"""Translation metrics: sacreBLEU's BLEU and chrF, perplexity and token accuracy."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sacrebleu import BLEU, CHRF

from stylecap.data.readers.parallel import Pair
from stylecap.evaluation.metrics.segmentation import CHINESE_LANGUAGES, is_unspaced

if TYPE_CHECKING:
    from stylecap.inference.translator import Translator


def compute_translation_scores(
    translator: "Translator", pairs: Sequence[Pair]
) -> dict[str, float | str]:
    """Translate the sources of `pairs` with `translator`, and score them against the targets."""
    sources, references = [source for source, _ in pairs], [target for _, target in pairs]
    scores = score_translations(translator.translate(sources), references, translator.languages[1])
    loss, accuracy = translator.score_references(sources, references)
    return scores | {"perplexity": math.exp(loss), "token_accuracy": accuracy}


def score_translations(
    hypotheses: Sequence[str], references: Sequence[str], language: str
) -> dict[str, float | str]:
    """Return BLEU and chrF of `hypotheses` against `references` in `language`, with signatures."""
    tokenizer_name = "13a"
    if language in CHINESE_LANGUAGES:
        tokenizer_name = "zh"
    elif is_unspaced("".join(references)):
        tokenizer_name = "char"
    if tokenizer_name != "13a":  # a zero-width space is optional word spacing in these scripts
        hypotheses = [text.replace("\u200b", "") for text in hypotheses]
        references = [text.replace("\u200b", "") for text in references]
    metrics = {
        "bleu": BLEU(tokenize=tokenizer_name, force=True),
        "bleu_lowercase": BLEU(tokenize=tokenizer_name, force=True, lowercase=True),
        "chrf": CHRF(),
    }
    scores: dict[str, float | str] = {}
    for name, metric in metrics.items():
        scores[name] = metric.corpus_score(hypotheses, [references]).score
        scores[f"{name}_signature"] = str(metric.get_signature())
    return scores
