import pytest
import torch

from stylecap.models.threading import map_chunks_in_threads


@pytest.mark.parametrize(
    ("item_count", "expected_chunk_sizes"),
    [(0, []), (3, [3]), (4, [2, 2]), (11, [2, 3, 3, 3])],
)
def test_chunks_are_balanced_and_results_keep_their_order(
    two_threads, item_count, expected_chunk_sizes
):
    chunk_sizes = []

    def record_chunk(chunk):
        chunk_sizes.append(len(chunk))
        return chunk

    results = map_chunks_in_threads(
        record_chunk, range(item_count), min_items_per_thread=2, max_chunk_size=4
    )
    assert results == list(range(item_count))
    assert sorted(chunk_sizes) == expected_chunk_sizes
    assert torch.get_num_threads() == 2
