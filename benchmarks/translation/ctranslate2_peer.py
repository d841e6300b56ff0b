"""Compare stylecap's translator with CTranslate2 on the same Transformer weights.

    pip install --no-deps --target build/ctranslate2 ctranslate2
    PYTHONPATH=build/ctranslate2 python benchmarks/translation/ctranslate2_peer.py \
        MODEL test.zh test.en

Both systems use stylecap's tokenizer and detokenizer, whose time is included.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, Literal

import cyclopts
import torch

import stylecap
from stylecap.artifacts.model import TranslatorArtifact
from stylecap.config.translator import HEAD_DIM
from stylecap.evaluation.metrics.translation import score_translations
from stylecap.inference.translator import Translator
from stylecap.text.special_tokens import END_ID, START_ID

Translate = Callable[[Sequence[str]], list[str]]

MAX_POSITIONS = 4096
BATCH_SIZE = 32
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


def export_model(model: TranslatorArtifact, output_directory: str) -> None:
    """Write `model` to `output_directory` in CTranslate2's format, with token ids as tokens."""
    from ctranslate2.specs import TransformerSpec

    model_spec = model.spec
    if model_spec.network != "transformer":
        raise SystemExit(f"CTranslate2 requires a transformer, got {model_spec.network!r}")
    weights = {name: tensor.float().numpy() for name, tensor in model.weights.items()}

    def set_norm(norm_spec: Any, name: str) -> None:
        norm_spec.gamma, norm_spec.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def set_sublayer(sublayer_spec: Any, norm_name: str, *linear_names: str) -> None:
        set_norm(sublayer_spec.layer_norm, norm_name)
        is_attention = hasattr(sublayer_spec, "linear")
        linear_specs = (
            sublayer_spec.linear
            if is_attention
            else [sublayer_spec.linear_0, sublayer_spec.linear_1]
        )
        for linear_spec, name in zip(linear_specs, linear_names, strict=True):
            linear_spec.weight = weights[f"{name}.weight"]

    hidden_size = model_spec.hidden_size
    spec = TransformerSpec.from_config(model_spec.num_layers, hidden_size // HEAD_DIM)
    frequencies = 1e4 ** -(torch.arange(0, hidden_size, 2) / hidden_size)
    angles = torch.arange(MAX_POSITIONS)[:, None] * frequencies
    for stack_name, stack_spec in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack_spec.position_encodings.encodings = torch.hstack([angles.sin(), angles.cos()]).numpy()
        for index, layer_spec in enumerate(stack_spec.layer):
            layer = f"{stack_name}.{index}"
            self_attention = f"{layer}.qkv", f"{layer}.self_attention_out"
            set_sublayer(layer_spec.self_attention, f"{layer}.self_attention_norm", *self_attention)
            set_sublayer(layer_spec.ffn, f"{layer}.mlp_norm", f"{layer}.up", f"{layer}.down")
            if stack_name == "decoder":
                attention = (
                    f"{layer}.query",
                    f"cross_attention_kv.{index}",
                    f"{layer}.cross_attention_out",
                )
                set_sublayer(layer_spec.attention, f"{layer}.source_norm", *attention)
    set_norm(spec.encoder.layer_norm, "source_norm")
    set_norm(spec.decoder.layer_norm, "norm")
    spec.encoder.embeddings[0].weight = weights["source_embedding.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["embedding.weight"]
    spec.decoder.projection.bias = weights["bias"]
    spec.register_source_vocabulary([*map(str, range(model_spec.source_vocabulary_size))])
    spec.register_target_vocabulary([*map(str, range(model_spec.target_vocabulary_size))])
    spec.config.bos_token = spec.config.decoder_start_token = spec.config.unk_token = str(START_ID)
    spec.config.eos_token, spec.config.add_source_eos = str(END_ID), True
    spec.validate()
    spec.optimize()
    spec.save(output_directory)


def load_peer(
    model: TranslatorArtifact, export_directory: str, compute_type: str, thread_count: int
) -> Translate:
    """Load `export_directory` in CTranslate2, with `model`'s vocabularies and search settings."""
    import ctranslate2

    peer = ctranslate2.Translator(
        export_directory, compute_type=compute_type, inter_threads=thread_count, intra_threads=1
    )

    def translate_lines(lines: Sequence[str]) -> list[str]:
        results = peer.translate_batch(
            [[*map(str, ids)] for ids in model.source_tokenizer.encode(lines)],
            max_batch_size=BATCH_SIZE,
            beam_size=model.generation.beam_size,
            length_penalty=model.generation.length_penalty,
        )
        return [
            model.target_tokenizer.decode([*map(int, result.hypotheses[0])]) for result in results
        ]

    return translate_lines


def compare_systems(
    model_directory: Path,
    source_file: Path,
    reference_file: Path,
    /,
    *,
    threads: int = 2,
    clock: Literal["wall", "cpu"] = "wall",
    latency_samples: int = 100,
) -> None:
    """Print a Markdown table of throughput, latency and BLEU.

    Args:
        model_directory: A `small` or `base` translator.
        source_file: Source sentences in UTF-8, one per line.
        reference_file: Their reference translations.
        threads: CPU threads for each system.
        clock: Wall-clock time, or process CPU time for a busy machine (use with `--threads 1`).
        latency_samples: The number of sentences that are also translated one at a time.
    """
    torch.set_num_threads(threads)
    sources, references = (
        path.read_text("utf-8").removesuffix("\n").split("\n")
        for path in (source_file, reference_file)
    )
    translator = stylecap.load(model_directory, precision="fp32")
    default_translator = stylecap.load(model_directory)
    assert isinstance(translator, Translator) and isinstance(default_translator, Translator)
    model = translator.artifact
    systems: dict[str, Translate] = {
        "stylecap, fp32": translator.translate,
        "stylecap, default precision": default_translator.translate,
    }
    with TemporaryDirectory() as export_directory:
        export_model(model, export_directory)
        for name, compute_type in (("fp32", "float32"), ("int8", "int8")):
            peer = load_peer(model, export_directory, compute_type, threads)
            systems[f"CTranslate2, {name}"] = peer

    def time_translation(translate: Translate, lines: Sequence[str]) -> tuple[float, list[str]]:
        start_time = CLOCKS[clock]()
        translations = translate(lines)
        return CLOCKS[clock]() - start_time, translations

    print(
        "| | Sentences/s | One sentence, median ms | BLEU, lower-cased | Length ratio, characters |"
    )
    print("|---|---|---|---|---|")
    for name, translate in systems.items():
        run = partial(time_translation, translate)
        run(sources[:BATCH_SIZE])  # warmup
        seconds, translations = run(sources)
        latency = median(run([line])[0] for line in sources[:latency_samples])
        bleu = score_translations(translations, references, model.languages[1])["bleu_lowercase"]
        length_ratio = sum(map(len, translations)) / sum(map(len, references))
        print(
            f"| {name} | {len(sources) / seconds:.0f} | {1000 * latency:.0f} "
            f"| {bleu:.2f} | {length_ratio:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    cyclopts.run(compare_systems)
