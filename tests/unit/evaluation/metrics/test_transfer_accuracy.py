from stylecap.data.readers.captions import read_captions
from stylecap.data.readers.style_corpora import load_style_corpora
from stylecap.evaluation.metrics.transfer_accuracy import StyleClassifiers


def test_classifiers_separate_style_from_plain_and_from_other_styles(synthetic_dataset):
    images = read_captions(synthetic_dataset.directory / "train.en.txt")
    plain_captions = [caption for image in images for caption in image.captions]
    corpora = load_style_corpora(synthetic_dataset.get_input_settings()["styles"], "en")
    classifiers = StyleClassifiers(plain_captions, corpora, "en")
    fairy_tales, lyrics = classifiers.held_out["fairy_tales"], classifiers.held_out["lyrics"]

    assert classifiers.classify_against_plain("lyrics", lyrics).all()
    assert not classifiers.classify_against_plain("lyrics", plain_captions).any()
    assert classifiers.classify_against_all("lyrics", lyrics).all()
    assert not classifiers.classify_against_all("lyrics", fairy_tales).any()
