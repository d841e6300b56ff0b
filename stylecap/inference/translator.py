"""The translator, through which every command, job and route translates text."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, chain, islice

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.artifacts.model import TranslatorArtifact
from stylecap.config import Precision
from stylecap.data.collate import collate_sources
from stylecap.generation.beam_search import beam_search
from stylecap.generation.translation_decoders import (
    CANDIDATES_PER_SOURCE_TOKEN,
    FullVocabularyDecoder,
    ShortlistDecoder,
)
from stylecap.inference.segmentation import join_translations, split_line
from stylecap.models.int8_linear import is_int8_supported
from stylecap.models.lstm_seq2seq import LstmSeq2Seq
from stylecap.models.precision import enable_autocast, get_default_device, resolve_dtype
from stylecap.models.seq2seq import (
    Seq2SeqNetwork,
    TeacherForcingMetrics,
    compute_teacher_forcing_metrics,
)
from stylecap.models.threading import map_in_threads
from stylecap.text.special_tokens import END_ID, NUM_SPECIAL_TOKENS, START_ID

log = logging.getLogger(__name__)

WINDOW_SIZE = 4096  # lines that are read, and sorted by length, together
MAX_BATCH_TOKENS, MAX_BATCH_LOGITS = 2048, 2**22
GPU_BATCH_MULTIPLIER = 64
REPLACEMENT_CHARACTER = "\ufffd"


class Translator:
    """Translates lines with the model `artifact`, computing in `precision`."""

    def __init__(self, artifact: TranslatorArtifact, precision: Precision = "auto") -> None:
        self.artifact = artifact
        self.languages = artifact.languages
        """The ISO 639 codes of the source language and the target language."""
        self._device = get_default_device()
        self._dtype = resolve_dtype(precision, self._device)
        self._network = artifact.build_network(self._device)
        use_int8 = precision == "auto" and is_int8_supported(self._device)
        self._decoder = _build_decoder(
            self._network, artifact.generation.shortlist_size, use_int8=use_int8
        )
        # Cast once, or autocast would convert these weights at every step.
        cast_types = nn.Linear if self._device.type == "cuda" else nn.Linear | nn.LSTM
        for module in self._network.modules():
            if isinstance(module, cast_types):
                module.to(self._dtype)
        pieces = artifact.target_tokenizer.pieces[: self._decoder.vocabulary_size]
        banned_ids = [index for index, piece in enumerate(pieces) if not piece and index != END_ID]
        self._banned_ids = torch.tensor(banned_ids, device=self._device)
        self._is_blank = torch.tensor([not piece.strip() for piece in pieces], device=self._device)

    def translate(self, lines: str | Iterable[str]) -> list[str]:
        """Return one translation for each of `lines`. An empty line gives an empty translation."""
        return list(self.stream([lines] if isinstance(lines, str) else lines))

    def stream(self, lines: Iterable[str], window_size: int = WINDOW_SIZE) -> Iterator[str]:
        """Yield one translation for each of `lines`, reading `window_size` lines at a time."""
        tokenizer, max_length = self.artifact.source_tokenizer, self.artifact.max_length
        for window in batched(lines, window_size):
            segments_by_line = [
                split_line(line, token_ids, tokenizer, max_length)
                for line, token_ids in zip(window, tokenizer.encode(window), strict=True)
            ]
            n_best_lists = self._translate_segments([*chain(*segments_by_line)], n_best=1)
            translations = (n_best[0] for n_best in n_best_lists)
            for segments in segments_by_line:
                yield join_translations(islice(translations, len(segments)), self.languages[1])

    def translate_n_best(self, sentences: Sequence[str]) -> list[list[str]]:
        """Return the n-best translations of each of the short `sentences`, best first."""
        sources = self.artifact.source_tokenizer.encode(sentences)
        return self._translate_segments(sources, self.artifact.generation.beam_size)

    @torch.inference_mode()
    def score_references(
        self, sources: Sequence[str], targets: Sequence[str]
    ) -> TeacherForcingMetrics:
        """Return the loss and token accuracy of predicting `targets` from `sources`."""
        source_ids = self.artifact.source_tokenizer.encode(sources)
        target_ids = self.artifact.target_tokenizer.encode(targets)
        with enable_autocast(self._device, self._dtype):
            return compute_teacher_forcing_metrics(self._network, source_ids, target_ids)

    def _translate_segments(self, sources: list[list[int]], n_best: int) -> list[list[str]]:
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        batches = self._split_into_batches([sources[index] for index in order])
        # Batches differ in cost, so with only one for each thread, a core would idle.
        max_threads = len(batches) // 2 if self._device.type == "cpu" else 1
        batch_results = map_in_threads(
            partial(self._search_batch, n_best=n_best), batches, max_threads
        )
        results = dict(zip(order, chain.from_iterable(batch_results), strict=True))
        texts = [[*map(self._decode_line, results[index])] for index in range(len(sources))]
        truncated = [
            texts[index][0]
            for index, source in enumerate(sources)
            if len(results[index][0]) >= _compute_length_limit(source)
        ]
        if truncated:
            log.warning(
                "Stopped %d translations at the length limit (3 x source tokens + 12), such as %r.",
                len(truncated),
                truncated[0][:60],
            )
        if invalid_count := sum(REPLACEMENT_CHARACTER in best for best, *_ in texts):
            log.warning("%d translations contain U+FFFD, the mark of invalid UTF-8.", invalid_count)
        return texts

    def _split_into_batches(self, sources: list[list[int]]) -> list[list[list[int]]]:
        """Group `sources`, sorted longest first, within the limits on tokens and logits."""
        multiplier = GPU_BATCH_MULTIPLIER if self._device.type == "cuda" else 1
        logits_per_source = self.artifact.generation.beam_size * self._decoder.vocabulary_size
        max_batch_size = multiplier * MAX_BATCH_LOGITS // logits_per_source
        batches, start = [], 0
        while start < len(sources):
            batch_size = min(max_batch_size, multiplier * MAX_BATCH_TOKENS // len(sources[start]))
            batches.append(sources[start : start + max(1, batch_size)])
            start += len(batches[-1])
        return batches

    @torch.inference_mode()
    def _search_batch(self, sources: list[list[int]], n_best: int) -> list[list[list[int]]]:
        config = self.artifact.generation
        with enable_autocast(self._device, self._dtype):
            inputs, to_vocabulary_ids = self._decoder.prepare(
                collate_sources(sources).to(self._device)
            )
            results = beam_search(
                self._decoder,
                self._decoder.init_state(inputs),
                torch.tensor([*map(_compute_length_limit, sources)], device=self._device),
                start_id=START_ID,
                end_id=END_ID,
                beam_size=config.beam_size,
                length_penalty=config.length_penalty,
                logits_processor=self._process_logits,
                num_return_sequences=n_best,
            )
        return [
            [to_vocabulary_ids(index, hypothesis.tokens) for hypothesis in hypotheses[:n_best]]
            for index, hypotheses in enumerate(results)
        ]

    def _process_logits(self, scores: Tensor, generated_ids: Tensor, batch_indices: Tensor) -> None:
        """Ban special tokens, and translations that are empty or only whitespace."""
        scores.index_fill_(-1, self._banned_ids, -torch.inf)
        if generated_ids.shape[-1] == 0:
            scores[..., END_ID] = -torch.inf
        elif generated_ids.shape[-1] == 1:  # a first word may start with a token that is a space
            is_blank = F.pad(self._is_blank, (0, scores.shape[-1] - len(self._is_blank)))
            scores.masked_fill_(is_blank[generated_ids] & is_blank, -torch.inf)

    def _decode_line(self, token_ids: list[int]) -> str:
        """Return the text of `token_ids` on one line, so that output lines stay aligned."""
        return " ".join(self.artifact.target_tokenizer.decode(token_ids).splitlines()).strip(" ")


def _build_decoder(
    network: Seq2SeqNetwork, shortlist_size: int, *, use_int8: bool
) -> FullVocabularyDecoder | ShortlistDecoder:
    """Only a word-level vocabulary is sorted by frequency, and large enough for a shortlist."""
    max_shortlist_size = len(network.head[0]) - NUM_SPECIAL_TOKENS - CANDIDATES_PER_SOURCE_TOKEN
    if isinstance(network, LstmSeq2Seq) and 0 < shortlist_size <= max_shortlist_size:
        return ShortlistDecoder(network, NUM_SPECIAL_TOKENS + shortlist_size, use_int8=use_int8)
    return FullVocabularyDecoder(network, use_int8=use_int8)


def _compute_length_limit(source: list[int]) -> int:
    return 3 * len(source) + 12
