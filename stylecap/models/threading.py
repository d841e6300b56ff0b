"""The division of PyTorch's intra-op threads among Python threads."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise

import torch

MAX_THREADS = 4  # more would only contend for the GIL


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_threads: int
) -> list[Result]:
    """Return `function` of all `items`, in order, from at most `max_threads` threads.

    The threads divide the caller's intra-op threads. A beam search is many small operations, for
    which one search per core is faster than intra-op parallelism.
    """
    core_count, thread_count = torch.get_num_threads(), _get_thread_count(max_threads)
    if thread_count < 2:
        return list(map(function, items))
    executor = ThreadPoolExecutor(
        thread_count,
        thread_name_prefix="search",
        initializer=torch.set_num_threads,
        initargs=(core_count // thread_count,),
    )
    try:
        return list(executor.map(function, items))
    finally:
        executor.shutdown(cancel_futures=True)
        torch.set_num_threads(core_count)


def map_chunks_in_threads[Item, Result](
    function: Callable[[list[Item]], list[Result]],
    items: Iterable[Item],
    min_items_per_thread: int,
    max_chunk_size: int,
) -> list[Result]:
    """Apply `function` to equal chunks of `items`, and return the concatenated results.

    A chunk has at most `max_chunk_size` items. Chunks run in parallel only on as many threads as
    get `min_items_per_thread` items each.
    """
    all_items = list(items)
    item_count = len(all_items)
    if not item_count:
        return []
    thread_count = _get_thread_count(item_count // min_items_per_thread)
    chunk_count = thread_count * math.ceil(item_count / (thread_count * max_chunk_size))
    boundaries = (item_count * index // chunk_count for index in range(chunk_count + 1))
    chunks = [all_items[start:end] for start, end in pairwise(boundaries)]
    return list(chain.from_iterable(map_in_threads(function, chunks, thread_count)))


def set_intra_op_threads(core_count: int) -> None:
    """Give the calling thread `core_count` intra-op threads, and every other thread one.

    Each of Gloo's threads would otherwise start its own OpenMP team. With more threads than cores,
    OpenMP sleeps at every barrier instead of spinning, and a training step takes 50% longer.
    """
    torch.set_num_threads(core_count)
    torch.get_num_threads()  # a thread's count is fixed at its first use
    with ThreadPoolExecutor(1) as executor:
        executor.submit(torch.set_num_threads, 1)


def _get_thread_count(max_threads: int) -> int:
    return max(1, min(torch.get_num_threads(), MAX_THREADS, max_threads))
