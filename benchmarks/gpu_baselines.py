"""Each model as plain PyTorch would run it. For `keyword-lm`, that is transformers' Llama."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from stylecap.artifacts.specs import PretrainedDecoderSpec
from stylecap.generation.beam_search import IncrementalDecoder, LogitsProcessor
from stylecap.text.special_tokens import END_ID, PAD_ID, START_ID
from stylecap.training.losses import TranslationLoss
from stylecap.training.task import TrainingTask

StepFunction = Callable[[list[tuple]], None]


class EagerTranslationLoss(nn.Module):
    """The loss of `network`, from fully materialized logits."""

    def __init__(self, network: nn.Module, label_smoothing: float) -> None:
        super().__init__()
        self.network, self.label_smoothing = network, label_smoothing

    def forward(self, source: Tensor, target: Tensor, use_dropout: bool, _: Any = ()) -> Tensor:
        for module in self.modules():
            if isinstance(module, nn.Dropout):
                module.train(use_dropout)
        hidden_states = self.network(source, target[:, :-1], target[:, 1:] != PAD_ID)
        return F.cross_entropy(
            F.linear(hidden_states, *self.network.head),
            target[:, 1:].flatten(),
            ignore_index=PAD_ID,
            reduction="sum",
            label_smoothing=self.label_smoothing,
        )[None]


class TransformersLlama(nn.Module):
    """Trains one set of norms, which is less work than a set for each style."""

    def __init__(self, spec: PretrainedDecoderSpec) -> None:
        super().__init__()
        directory = spec.language_model.get_directory()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            directory, dtype=torch.bfloat16
        )
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad = "norm" in name

    def forward(self, prompts: Tensor, targets: Tensor, domains: Tensor) -> Tensor:
        input_ids = torch.cat([prompts, targets], 1)
        labels = F.pad(
            targets.masked_fill(targets == PAD_ID, -100), (prompts.shape[1], 0), value=-100
        )
        return self.model(
            input_ids.clamp(min=0), input_ids != PAD_ID, labels=labels, use_cache=False
        ).loss

    def generate(self, prompts: Tensor, num_steps: int) -> list:
        """Return the greedy continuation of each of `prompts`, `num_steps` + 1 tokens long."""
        prompts = prompts.gather(1, (prompts != PAD_ID).argsort(stable=True))  # left padding
        return self.model.generate(
            prompts.clamp(min=0),
            attention_mask=prompts != PAD_ID,
            min_new_tokens=num_steps + 1,
            max_new_tokens=num_steps + 1,
            pad_token_id=0,
        ).tolist()


def build_eager_step(task: TrainingTask) -> StepFunction:
    """Return a function that takes one optimizer step of `task` on a list of micro-batches."""
    if isinstance(spec := getattr(task, "spec", None), PretrainedDecoderSpec):
        return _build_step(task, TransformersLlama(spec).cuda())
    model = task.build_model(torch.bfloat16).cuda()
    for module in model.modules():
        if isinstance(module, nn.LSTM):
            module.__class__ = nn.LSTM
    if isinstance(model, TranslationLoss):
        model = EagerTranslationLoss(model.network, task.config.label_smoothing)
    return _build_step(task, model)


def build_compiled_step(task: TrainingTask) -> StepFunction:
    """Return `build_eager_step`'s function with torch.compile's CUDA graphs instead of ours."""
    model = task.build_model(torch.bfloat16).cuda()
    torch.compiler.reset()
    model.compile(mode="reduce-overhead")
    take_step = _build_step(task, model, is_compiled=True)
    return lambda micro_batches: take_step(
        [model.pad_to_bucket(*inputs) for inputs in micro_batches]
    )


@torch.inference_mode()
def run_textbook_beam_search(
    decoder: IncrementalDecoder,
    state: Any,
    batch_size: int,
    beam_size: int,
    num_steps: int,
    logits_processor: LogitsProcessor,
) -> list:
    """Search from `state`, keeping all `batch_size` rows until the longest has ended."""
    batch_indices = torch.arange(batch_size, device="cuda")
    token_ids = batch_indices.new_full((batch_size, 1, 1), START_ID)
    total_scores = torch.zeros(batch_size, 1, device="cuda")
    for _ in range(num_steps + 1):
        logits, state = decoder.step(token_ids[..., -1], state)
        scores = logits.float().log_softmax(-1)
        logits_processor(scores, token_ids[..., 1:], batch_indices)
        total_scores, indices = (total_scores[..., None] + scores).flatten(1).topk(beam_size)
        beam_indices, next_ids = indices // scores.shape[-1], indices % scores.shape[-1]
        token_ids = torch.cat(
            [token_ids[batch_indices[:, None], beam_indices], next_ids[..., None]], -1
        )
        state = decoder.reorder_state(state, batch_indices, beam_indices)
        if (next_ids[:, 0] == END_ID).all():
            break
    return token_ids[:, 0].tolist()


def _build_step(task: TrainingTask, model: nn.Module, *, is_compiled: bool = False) -> StepFunction:
    optimizer = task.build_optimizer(model)

    def take_step(micro_batches: list[tuple]) -> None:
        for inputs in micro_batches:
            if is_compiled:
                torch.compiler.cudagraph_mark_step_begin()
                for parameter in model.parameters():  # gradients must not alias a graph's outputs
                    if parameter.grad is None:
                        parameter.grad = torch.zeros_like(parameter)
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(*inputs).sum()
            loss.backward()
        if task.config.max_grad_norm:
            nn.utils.clip_grad_norm_(model.parameters(), task.config.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad(set_to_none=not is_compiled)

    return take_step
