import numpy as np

from stylecap.recipes.translation.embedding_init import compute_initial_embeddings


def test_source_embedding_is_nearest_to_its_translation():
    rng = np.random.default_rng(0)
    special_count, vocabulary_size = 2, 100
    translations = special_count + rng.permutation(vocabulary_size - special_count)
    sources = [rng.integers(special_count, vocabulary_size, 6) for _ in range(2000)]
    targets = [rng.permutation(translations[source - special_count]) for source in sources]
    source_embeddings, target_embeddings = compute_initial_embeddings(
        sources, targets, (vocabulary_size, vocabulary_size), hidden_size=64, seed=0
    )
    nearest_ids = (source_embeddings @ target_embeddings.T).argmax(1)[special_count:]
    assert (nearest_ids == translations).mean() > 0.95
