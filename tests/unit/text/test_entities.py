import pytest

from stylecap.text.entities import find_entities_and_claims


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat slept, while Mark was away.", {"mark"}),
        ("Okonkwo was late. I didn't mind, and I'll wait.", {"okonkwo"}),
        ("We met Mr. Smith at home.", {"mr", "smith"}),
        ("We met Mark and Rose at Green Street.", {"mark", "rose", "green", "street"}),
        ("These boots are back in stock.", {"stock"}),
        ("Our waterproof boots cost $40.", {"waterproof", "40"}),
        ("This Dog Jumped Over A Fence And Nobody Noticed.", set()),
        ("Autumn sun\nThe dog sleeps\nBeneath a tree.", set()),
    ],
)
def test_english_names_numbers_and_claims_are_found(text, expected):
    assert find_entities_and_claims(text, "en") == expected


def test_capitalized_german_nouns_are_not_names():
    assert find_entities_and_claims("Der kleine Hund hat 3 Bälle.", "de") == {"3"}
