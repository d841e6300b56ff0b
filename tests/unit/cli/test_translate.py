import pytest

from stylecap.inference import translator


@pytest.mark.parametrize(
    ("flag", "field"), [("--beam", "beam_size"), ("--shortlist", "shortlist_size")]
)
def test_generation_flag_reaches_the_translator(
    flag, field, run_cli, extract_tiny_model, tmp_path, monkeypatch
):
    configs, translator_class = [], translator.Translator

    def build_translator(artifact, precision):
        configs.append(artifact.generation)
        return translator_class(artifact, precision)

    monkeypatch.setattr(translator, "Translator", build_translator)
    (source := tmp_path / "source.zh").write_text("一个红色的圆形。\n")
    result = run_cli("translate", source, "--model", extract_tiny_model("nmt_paper"), flag, 3)
    assert result.returncode == 0 and result.stdout.strip()
    assert getattr(configs[0], field) == 3
