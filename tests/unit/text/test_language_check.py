"""Detection of swapped source and target languages."""

from itertools import permutations

import pytest

from stylecap.errors import DataError
from stylecap.text.language_check import are_swapped, check_pair_languages, is_in_other_language

SENTENCES = {
    "en": "The children are playing outside.|We bought fresh bread this morning.|Where is my key?",
    "de": "Die Kinder spielen draußen.|Wir kauften heute frisches Brot.|Wo ist der Schlüssel?",
    "es": "Los niños juegan afuera.|Compramos pan fresco esta mañana.|¿Dónde está mi llave?",
    "pt": "As crianças brincam lá fora.|Compramos pão fresco de manhã.|Onde está a minha chave?",
    "ru": "Дети играют на улице.|Мы купили свежий хлеб сегодня утром.|Где мой ключ?",
    "uk": "Діти граються надворі.|Ми купили свіжий хліб сьогодні вранці.|Де мій ключ?",
    "zh": "孩子们在外面玩。|我们今天早上买了新鲜的面包。|我的钥匙在哪里？",
    "ja": "子供たちは外で遊んでいます。|今朝、焼きたてのパンを買いました。|私の鍵はどこですか。",
}


@pytest.mark.parametrize("languages", [*permutations(SENTENCES, 2)], ids="-".join)
def test_only_swapped_order_is_rejected(languages):
    sources, targets = (SENTENCES[language].split("|") for language in languages)
    check_pair_languages([*zip(sources, targets, strict=True)], languages, "corpus", "Swap them.")
    with pytest.raises(DataError, match=f"swapped. Expected {'-'.join(languages)}"):
        check_pair_languages([*zip(targets, sources, strict=True)], languages, "corpus", "")


@pytest.mark.parametrize(
    ("sources", "targets", "languages"),
    [
        (
            "Djeca se igraju vani.|Gdje je ključ?",
            "Djeca se igraju napolju.|Gdje je ključ?",
            "bs-hr",
        ),
        ("Dua orang duduk di bangku.", "Dua orang duduk di kerusi.", "ms-id"),
        ("Hotel|Taxi|OK|Baby|12", "Hotel|Taxi|Okay|Baby|12", "de-en"),
        ("1|2", "3|4", "de-en"),
    ],
)
def test_related_languages_and_short_texts_are_accepted(sources, targets, languages):
    source, target = languages.split("-")
    assert not are_swapped(sources.split("|") * 50, targets.split("|") * 50, (source, target))
    assert not is_in_other_language(sources.split("|") * 50, target, source)


def test_swap_is_detected_when_classifier_knows_one_language():
    english = SENTENCES["en"].split("|")
    maori = ["Kei te tākaro ngā tamariki ki waho.", "I hoko parāoa mātou.", "Kei hea taku kī?"]
    assert are_swapped(maori, english, ("en", "mi"))
    assert not are_swapped(english, maori, ("en", "mi"))
