"""Compare the hand-written layers in `stylecap.models` with the libraries that could replace them.

    pip install --no-deps --target /tmp/torchao torchao
    PYTHONPATH=/tmp/torchao python benchmarks/libraries.py [--cpu-time] [COMPARISON ...]

The implementations run in turn, and the table shows the best run of each. A ratio above 1 means
that stylecap is faster. The error is the relative L2 distance from plain fp32 PyTorch.
"""

import argparse
import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from stylecap.models.cross_entropy import compute_linear_cross_entropy
from stylecap.models.frozen_linear import FrozenLinear
from stylecap.models.int8_linear import Int8Linear, is_int8_supported

CPU = torch.device("cpu")
# The (out_features, in_features) of SmolLM2-135M's linear layers: 30 blocks, then the head.
LANGUAGE_MODEL_SHAPES = [(960, 576), (576, 576), (3072, 576), (576, 1536)] * 30 + [(49152, 576)]


@dataclass(frozen=True)
class Timer:
    """Times implementations with `clock`, `run_count` times each, and prints their rows."""

    clock: Callable[[], float]
    run_count: int

    def compare_functions(
        self,
        workload: str,
        functions: Mapping[str, Callable[[], Tensor]],
        expected: Tensor,
        item_count: int = 1,
    ) -> None:
        """Print the time per item of `functions`, and their error against `expected`."""
        errors = {  # also the warmup
            name: f"{(function().float() - expected).norm() / expected.norm():.0e}"
            for name, function in functions.items()
        }

        def measure_seconds(name: str) -> float:
            start = self.clock()
            functions[name]()
            return (self.clock() - start) / item_count

        self.print_best_times(workload, measure_seconds, errors)

    def print_best_times(
        self, workload: str, measure_seconds: Callable[[str], float], errors: Mapping[str, str]
    ) -> None:
        """Print the minimum of `measure_seconds` for each implementation named in `errors`."""
        runs = [{name: measure_seconds(name) for name in errors} for _ in range(self.run_count)]
        best_seconds = {name: min(run[name] for run in runs) for name in errors}
        for name, seconds in best_seconds.items():
            ratio = seconds / best_seconds["stylecap"]
            cells = workload, name, f"{1000 * seconds:.1f}", f"{ratio:.2f}", errors[name]
            print(f"| {' | '.join(cells)} |", flush=True)


def compare_cross_entropy(timer: Timer) -> None:
    """Time the forward and backward pass of a micro-batch of `train nmt`'s `small` and `paper`."""
    token_count = 1024

    def compute_weight_gradient(compute_loss: Callable[..., Tensor], inputs: Sequence) -> Tensor:
        return torch.autograd.grad(compute_loss(*inputs), inputs[:3])[1]

    def compute_torch_loss(hidden_states, weight, bias, labels, label_smoothing, options=None):
        return F.linear_cross_entropy(
            hidden_states,
            weight,
            labels,
            linear_bias=bias,
            reduction="sum",
            label_smoothing=label_smoothing,
            options=options,
        )

    chunking_options = {
        "no options": None,
        "default chunks": nn.LinearCrossEntropyOptions(),
        "one chunk": nn.LinearCrossEntropyOptions(chunking_method=None),
    }
    for vocabulary_size, hidden_size in ((8000, 256), (50000, 512)):
        for label_smoothing in (0.1, 0.0):
            inputs = (
                torch.randn(token_count, hidden_size).requires_grad_(),
                (torch.randn(vocabulary_size, hidden_size) / hidden_size**0.5).requires_grad_(),
                torch.randn(vocabulary_size).requires_grad_(),
                torch.randint(vocabulary_size, (token_count,)),
                label_smoothing,
            )
            losses = {"stylecap": compute_linear_cross_entropy} | {
                f"F.linear_cross_entropy, {name}": partial(compute_torch_loss, options=options)
                for name, options in chunking_options.items()
            }
            timer.compare_functions(
                f"loss, {vocabulary_size:,} classes, smoothing {label_smoothing}",
                {
                    name: partial(compute_weight_gradient, compute_loss, inputs)
                    for name, compute_loss in losses.items()
                },
                expected=compute_weight_gradient(compute_torch_loss, inputs),
            )


@torch.no_grad()
def compare_frozen_linear(timer: Timer) -> None:
    """Time the language model's linear layers in one decoding step.

    torchao has no layer with 16-bit weights and fp32 arithmetic. Its closest one has int8 weights.
    """
    from torchao.quantization import Int8WeightOnlyConfig  # not a dependency of stylecap

    def apply_layers(layers: Sequence[Callable], inputs: Mapping[int, Tensor]) -> Tensor:
        for layer, (_, in_features) in zip(layers, LANGUAGE_MODEL_SHAPES, strict=True):
            outputs = layer(inputs[in_features])
        return outputs

    weights = [(torch.randn(shape) / 8).bfloat16() for shape in LANGUAGE_MODEL_SHAPES]
    fp32_layers = [build_linear(weight.float()) for weight in weights]
    implementations = {
        "stylecap": [FrozenLinear(weight, torch.float32) for weight in weights],
        "torchao, int8 weights": [
            quantize_linear(layer, Int8WeightOnlyConfig()) for layer in fp32_layers
        ],
        "nn.Linear, fp32": fp32_layers,
    }
    for row_count in (4, 64):
        inputs = {size: torch.randn(row_count, size) for size in (576, 1536)}
        timer.compare_functions(
            f"frozen linear, {row_count} beams",
            {
                name: partial(apply_layers, layers, inputs)
                for name, layers in implementations.items()
            },
            expected=apply_layers(fp32_layers, inputs),
        )


@torch.no_grad()
def compare_int8_linear(timer: Timer) -> None:
    """Time the output layer of `train nmt`'s `small` and `paper` in one decoding step."""
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig  # not a dependency

    suffix = "" if is_int8_supported(CPU) else " (unused on this CPU, which lacks VNNI)"
    for vocabulary_size, hidden_size, row_count in ((8000, 256, 320), (50000, 512, 80)):
        weight, bias = torch.randn(vocabulary_size, hidden_size), torch.randn(vocabulary_size)
        fp32_layer, inputs = build_linear(weight, bias), torch.randn(row_count, hidden_size)
        layers = {
            "stylecap": Int8Linear(weight, bias),
            "torchao, int8": quantize_linear(fp32_layer, Int8DynamicActivationInt8WeightConfig()),
            "nn.Linear, fp32": fp32_layer,
        }
        timer.compare_functions(
            f"int8 head, {vocabulary_size:,} classes, {row_count} beams{suffix}",
            {name: partial(layer, inputs) for name, layer in layers.items()},
            expected=fp32_layer(inputs),
        )


def build_linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """Return a frozen `nn.Linear` with `weight` and `bias`."""
    layer = nn.Linear(*reversed(weight.shape), bias=False, device="meta")
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer.requires_grad_(False)


def quantize_linear(layer: nn.Linear, config: object) -> nn.Module:
    """Return a copy of `layer` that torchao has quantized according to `config`."""
    from torchao.quantization import quantize_  # not a dependency of stylecap

    quantized = nn.Sequential(copy.deepcopy(layer))
    quantize_(quantized, config)
    return quantized


COMPARISONS = {
    "cross_entropy": compare_cross_entropy,
    "frozen_linear": compare_frozen_linear,
    "int8_linear": compare_int8_linear,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparisons", nargs="*", choices=COMPARISONS, help="default: all")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each implementation")
    parser.add_argument(
        "--cpu-time", action="store_true", help="use one thread and CPU time, on a busy machine"
    )
    arguments = parser.parse_args()
    if arguments.cpu_time:
        torch.set_num_threads(1)
    timer = Timer(time.process_time if arguments.cpu_time else time.perf_counter, arguments.runs)
    torch.manual_seed(0)

    print(
        f"{torch.cpu.get_capabilities().get('cpu_name')}, torch {version('torch')}, "
        f"{torch.get_num_threads()} threads, time.{timer.clock.__name__}\n"
    )
    print("| Workload | Implementation | Time (ms) | Ratio | Error |\n|---|---|---|---|---|")
    for name in arguments.comparisons or COMPARISONS:
        COMPARISONS[name](timer)


if __name__ == "__main__":
    main()
