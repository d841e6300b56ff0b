"""CUDA graph capture and replay.

A training or decoding step is thousands of small kernels, which take longer to launch than to run.
"""

import gc
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stylecap.models.compat import flatten_tree, map_tensors

MAX_UNUSED_CACHE_BYTES = 2**32


class _CapturedGraph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_output: Any


class CudaGraphRunner:
    """Captures `function` once for each signature of its arguments, and replays the graph.

    A signature is the shapes of the tensors and the values of the other arguments. `function` must
    never synchronize with the GPU.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[Hashable, _CapturedGraph] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def __call__(self, *arguments: Any) -> Any:
        """Return `function(*arguments)`. The next call may overwrite the returned tensors."""
        leaves = flatten_tree(arguments)
        signature = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if signature not in self._graphs:
            self._graphs[signature] = self._capture_graph(arguments)
        graph, static_inputs, static_output = self._graphs[signature]
        for static_input, tensor in zip(static_inputs, _filter_tensors(leaves), strict=True):
            if static_input is not tensor:
                static_input.copy_(tensor)
        graph.replay()
        return static_output

    def _capture_graph(self, arguments: tuple[Any, ...]) -> _CapturedGraph:
        static_arguments = map_tensors(Tensor.clone, arguments)
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Capturing must not advance the RNG, or a resumed run would get other dropout masks.
        with torch.random.fork_rng([self._stream.device]), torch.cuda.stream(self._stream):
            self._function(*static_arguments)  # a warmup: CUDA libraries initialize lazily
            unused_bytes = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
            if unused_bytes > MAX_UNUSED_CACHE_BYTES:
                torch.cuda.empty_cache()  # the allocator cannot free its cache during a capture
            gc.disable()  # freeing an older graph would invalidate this capture
            # `capture_begin` creates state that a later training step shares.
            with torch.inference_mode(False):
                graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
            try:
                static_output = self._function(*static_arguments)
            finally:
                graph.capture_end()
                gc.enable()
        torch.cuda.current_stream().wait_stream(self._stream)
        return _CapturedGraph(graph, _filter_tensors(flatten_tree(static_arguments)), static_output)


def _filter_tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]
