from hypothesis import given
from hypothesis import strategies as st

from stylecap.data.collate import pad_sequences
from stylecap.text.special_tokens import PAD_ID

AFFIXES = st.sampled_from([[], [0], [1, 0]])


@given(st.lists(st.lists(st.integers(2, 8)), min_size=1), AFFIXES, AFFIXES)
def test_row_is_prefix_sequence_suffix_and_padding(sequences, prefix, suffix):
    max_length = max(map(len, sequences))
    expected = [
        prefix + sequence + suffix + [PAD_ID] * (max_length - len(sequence))
        for sequence in sequences
    ]
    assert pad_sequences(sequences, prefix, suffix).tolist() == expected
