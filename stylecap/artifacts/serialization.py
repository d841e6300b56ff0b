"""Saving and loading a model directory. It holds no pickle, and loading runs none of its code."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import tokenizers
from pydantic import BaseModel
from torch import Tensor

from stylecap.artifacts import migrations
from stylecap.artifacts.base_model import BaseModelArtifact
from stylecap.artifacts.manifest import (
    Manifest,
    load_manifest,
    open_model_file,
    report_corrupt_file,
)
from stylecap.artifacts.model import CaptionerArtifact, PivotModels, TranslatorArtifact
from stylecap.artifacts.noun_index import NounIndex
from stylecap.artifacts.style import StyleAdapter, read_style, serialize_style
from stylecap.data.readers.style_text import STYLE_NAME
from stylecap.errors import ArtifactError
from stylecap.io.atomic import write_atomically
from stylecap.io.files import list_files
from stylecap.io.hashing import compute_digest, compute_file_digest
from stylecap.io.model_directory import replace_model_directory
from stylecap.io.paths import MANIFEST_FILE
from stylecap.io.starter import check_outside_starter
from stylecap.text.caption_statistics import CaptionStatistics
from stylecap.text.keywords import KeywordVocabulary
from stylecap.text.tokenizer import Tokenizer

WEIGHTS_FILE = "weights.safetensors"
TOKENIZER_FILE = "tokenizer.json"
SOURCE_TOKENIZER_FILE, TARGET_TOKENIZER_FILE = "source.json", "target.json"
KEYWORDS_FILE = "concepts.json"
CAPTION_STATISTICS_FILE = "usage.json"
NOUN_INDEX_FILE = "nouns.safetensors"
IMAGE_FINGERPRINTS_FILE = "photos.txt"
STYLES_DIRECTORY = "styles"

_FINGERPRINT_LINES = re.compile(r"[0-9a-f]{10}(?:\n[0-9a-f]{10})*+")


def save_model(model: CaptionerArtifact | TranslatorArtifact, directory: Path) -> None:
    """Write `model` to `directory` atomically. It may hold an earlier model, but no other file."""
    with replace_model_directory(directory) as temporary_path:
        for name, content in _serialize_model(model):
            (temporary_path / name).parent.mkdir(parents=True, exist_ok=True)
            (temporary_path / name).write_bytes(content)


def load_model(directory: Path) -> CaptionerArtifact | TranslatorArtifact:
    """Return the model in `directory`, of either kind."""
    is_captioner = load_manifest(directory).kind == "captioner"
    return load_captioner(directory) if is_captioner else load_translator(directory)


def load_captioner(directory: Path) -> CaptionerArtifact:
    """Return the captioner in `directory`, with its styles."""
    manifest = load_manifest(directory, "captioner")
    if not (manifest.backbone and manifest.decoder):
        raise ArtifactError(f"{directory / MANIFEST_FILE} is corrupt (no backbone or decoder).")
    keywords = caption_statistics = base = pivot = None
    if manifest.base:
        with open_model_file(directory, manifest, NOUN_INDEX_FILE) as content:
            base = BaseModelArtifact(manifest.base, NounIndex.from_bytes(content))
    if manifest.tagger:
        keywords = _load_record(directory, manifest, KEYWORDS_FILE, KeywordVocabulary)
        caption_statistics = _load_record(
            directory, manifest, CAPTION_STATISTICS_FILE, CaptionStatistics
        )
    if manifest.model_type == "pivot_pipeline":
        pivot = PivotModels(*(load_translator(directory / name) for name in PivotModels._fields))
    return CaptionerArtifact(
        **_load_common_fields(directory, manifest),
        backbone=manifest.backbone,
        tagger=manifest.tagger,
        decoder=manifest.decoder,
        tokenizer=_load_tokenizer(directory, manifest, TOKENIZER_FILE),
        keywords=keywords,
        caption_statistics=caption_statistics,
        styles=load_styles(list_style_files(directory).values(), directory),
        image_fingerprints=_load_image_fingerprints(directory, manifest),
        base=base,
        sample_captions=manifest.sample_captions,
        pivot=pivot,
    )


def load_translator(directory: Path) -> TranslatorArtifact:
    """Return the translator in `directory`."""
    manifest = load_manifest(directory, "translator")
    if not manifest.seq2seq:
        raise ArtifactError(f"{directory / MANIFEST_FILE} is corrupt (no seq2seq).")
    return TranslatorArtifact(
        **_load_common_fields(directory, manifest),
        spec=manifest.seq2seq,
        source_tokenizer=_load_tokenizer(directory, manifest, SOURCE_TOKENIZER_FILE),
        target_tokenizer=_load_tokenizer(directory, manifest, TARGET_TOKENIZER_FILE),
    )


def compute_model_version(directory: Path) -> str:
    """Return a short digest of all the files in the model `directory`."""
    files = [(path.name, compute_file_digest(path)) for path in list_files(directory, None)]
    return compute_digest(files)[:12]


def list_style_files(directory: Path) -> dict[str, Path]:
    """Return the style files of the model in `directory`, sorted by style name."""
    paths = (directory / STYLES_DIRECTORY).glob("*.safetensors")
    return dict(sorted((path.stem, path) for path in paths if STYLE_NAME.fullmatch(path.stem)))


def load_styles(paths: Iterable[Path], directory: Path) -> list[StyleAdapter]:
    """Return the styles in `paths`, which must have been trained for the model in `directory`."""
    model_digest, styles = _compute_weights_digest(directory), []
    for path in paths:
        with report_corrupt_file(path):
            style, base_digest = read_style(path)
        if base_digest != model_digest and base_digest not in migrations.compute_weights_digests(
            _load_weights(directory, load_manifest(directory))
        ):
            raise ArtifactError(
                f"the style {style.name!r} was trained for the base model {base_digest[:8]}, but "
                f"{directory} is {model_digest[:8]}.\n"
                f"Remove {path}, and add the style again from its text."
            )
        styles.append(style)
    return styles


def save_styles(styles: Iterable[StyleAdapter], directory: Path) -> None:
    """Write `styles` into the model in `directory`, which may be in use. No other file changes."""
    check_outside_starter(directory / STYLES_DIRECTORY)
    base_digest = _compute_weights_digest(directory)
    existing_paths = {name.lower(): path for name, path in list_style_files(directory).items()}
    for style in styles:
        path = directory / STYLES_DIRECTORY / f"{style.name}.safetensors"
        # A style whose name differs only in case is overwritten first, then renamed.
        replaced_path = existing_paths.get(style.name.lower(), path)
        with write_atomically(replaced_path) as temporary_path:
            temporary_path.write_bytes(serialize_style(style, base_digest))
        replaced_path.replace(path)


def _serialize_model(model: CaptionerArtifact | TranslatorArtifact) -> Iterator[tuple[str, bytes]]:
    """Yield the relative path and the content of each file of `model`."""
    files = {WEIGHTS_FILE: safetensors.torch.save(model.weights)}
    specs: dict[str, Any]
    if isinstance(model, TranslatorArtifact):
        specs = {"seq2seq": model.spec}
        tokenizers_by_file = {
            SOURCE_TOKENIZER_FILE: model.source_tokenizer,
            TARGET_TOKENIZER_FILE: model.target_tokenizer,
        }
    else:
        specs = {"backbone": model.backbone, "tagger": model.tagger, "decoder": model.decoder}
        tokenizers_by_file = {TOKENIZER_FILE: model.tokenizer}
        records = {KEYWORDS_FILE: model.keywords, CAPTION_STATISTICS_FILE: model.caption_statistics}
        files |= {
            name: record.model_dump_json().encode() for name, record in records.items() if record
        }
        if model.base:
            specs |= {"base": model.base.spec, "sample_captions": model.sample_captions}
            files[NOUN_INDEX_FILE] = model.base.noun_index.to_bytes()
        files[IMAGE_FINGERPRINTS_FILE] = "\n".join(sorted(model.image_fingerprints)).encode()
    for name, tokenizer in tokenizers_by_file.items():
        files[name] = tokenizer.backend.to_str().encode()
    manifest = Manifest(
        kind=model.kind,
        model_type=model.model_type,
        preset=model.preset,
        max_length=model.max_length,
        generation=model.generation,
        settings=model.settings,
        checksums={name: compute_digest(content) for name, content in files.items()},
        tokenizers={name: tokenizer.config for name, tokenizer in tokenizers_by_file.items()},
        **specs,
    )
    yield MANIFEST_FILE, manifest.model_dump_json(indent=2).encode()
    yield from files.items()
    if isinstance(model, CaptionerArtifact):
        for style in model.styles:
            content = serialize_style(style, manifest.checksums[WEIGHTS_FILE])
            yield f"{STYLES_DIRECTORY}/{style.name}.safetensors", content
        for subdirectory, part in model.pivot._asdict().items() if model.pivot else ():
            for name, content in _serialize_model(part):
                yield f"{subdirectory}/{name}", content


def _load_common_fields(directory: Path, manifest: Manifest) -> dict[str, Any]:
    names = "model_type", "preset", "generation", "max_length", "settings"
    fields = {name: getattr(manifest, name) for name in names}
    return fields | {"weights": _load_weights(directory, manifest)}


def _load_weights(directory: Path, manifest: Manifest) -> dict[str, Tensor]:
    with open_model_file(directory, manifest, WEIGHTS_FILE) as content:
        weights = safetensors.torch.load(content)
    return migrations.migrate_parameter_names(weights) if manifest.format == 1 else weights


def _load_tokenizer(directory: Path, manifest: Manifest, name: str) -> Tokenizer:
    if name not in manifest.tokenizers:
        raise ArtifactError(f"{directory / MANIFEST_FILE} is corrupt (no config for {name}).")
    with open_model_file(directory, manifest, name) as content:
        if manifest.format == 1 and manifest.kind == "translator":
            content = migrations.migrate_translator_tokenizer(content)
        return Tokenizer(tokenizers.Tokenizer.from_buffer(content), manifest.tokenizers[name])


def _load_record[Record: BaseModel](
    directory: Path, manifest: Manifest, name: str, record_class: type[Record]
) -> Record:
    with open_model_file(directory, manifest, name) as content:
        if manifest.format == 1:
            content = migrations.migrate_record(content)
        return record_class.model_validate_json(content)


def _load_image_fingerprints(directory: Path, manifest: Manifest) -> frozenset[str]:
    with open_model_file(directory, manifest, IMAGE_FINGERPRINTS_FILE) as content:
        text = content.decode()
        if manifest.format == 1 and not _FINGERPRINT_LINES.fullmatch(text):  # it has no checksum
            raise ValueError("it is truncated, or has a line that is not 10 hexadecimal digits")
    return frozenset(text.split())


def _compute_weights_digest(directory: Path) -> str:
    with report_corrupt_file(directory / WEIGHTS_FILE):
        return compute_file_digest(directory / WEIGHTS_FILE)
