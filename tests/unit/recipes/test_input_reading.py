"""Recipes apply the reader settings, and log what they skip."""

import pytest

from stylecap import UserError
from stylecap.config import NmtSettings
from stylecap.recipes.translation.corpus import read_shards


def test_shard_cache_depends_on_encoding_and_keeps_skip_counts(tmp_path, stylecap_logs):
    path = tmp_path / "pairs.tsv"
    path.write_bytes("pl\ten\nmały\tsmall\nbroken\n".encode("cp1250"))

    def read_sources(encoding):
        settings = NmtSettings(out=tmp_path, pairs=path, languages="pl-en", encoding=encoding)
        stylecap_logs.clear()
        (shard,) = read_shards(settings)
        assert "row with too few fields: 1" in stylecap_logs.text
        return shard.read_sides()[0]

    assert read_sources("cp1252") == ["ma³y"]
    assert read_sources("cp1250") == read_sources("cp1250") == ["mały"]


def test_swapped_files_are_rejected(tmp_path):
    (english := tmp_path / "a").write_text("The train leaves at noon.\nWe are very tired.\n")
    (french := tmp_path / "b").write_text("Le train part vers midi.\nNous sommes tous las.\n")
    with pytest.raises(UserError, match="languages are swapped"):
        read_shards(NmtSettings(out=tmp_path, source=french, target=english, languages="en-fr"))
