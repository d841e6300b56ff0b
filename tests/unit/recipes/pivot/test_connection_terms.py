"""The connection terms of the pivot paper's joint loss."""

import pytest
import torch

from stylecap.artifacts.specs import DlnDecoderSpec, Seq2SeqSpec
from stylecap.recipes.pivot.joint_loss import JointLoss
from stylecap.training.losses import CaptionLoss, TranslationLoss


@pytest.fixture
def joint_loss():
    """Three models of hidden size 2, in which every parameter is zero."""
    decoder_spec = DlnDecoderSpec(
        sentence_encoder=None,
        use_layer_norm=False,
        image_feature_size=1,
        sentence_feature_size=1,
        vocabulary_size=3,
        hidden_size=2,
    )
    sizes = {"source_vocabulary_size": 3, "target_vocabulary_size": 3, "hidden_size": 2}
    translator, autoencoder = (
        TranslationLoss(Seq2SeqSpec(network=network, num_layers=1, **sizes).build(), 0)
        for network in ("lstm", "autoencoder")
    )
    model = JointLoss(CaptionLoss(decoder_spec.build(0, torch.float32), 1), translator, autoencoder)
    for parameter in model.parameters():
        parameter.data.zero_()
    return model


def get_nonzero_gradients(model):
    return {
        name: parameter.grad.tolist()
        for name, parameter in model.named_parameters()
        if parameter.grad is not None and parameter.grad.any()
    }


def test_eq_14_updates_only_the_translators_source_embeddings(joint_loss):
    joint_loss.captioner.decoder.output.weight.data = torch.tensor([[9.0, 9], [3, 4], [0, 2]])
    word_ids = torch.tensor([[0, 1], [1, 2]])

    distance = joint_loss.compute_connection_terms(word_ids, word_ids)[0]
    distance.backward()

    assert distance.item() == pytest.approx(5 + 2)
    expected = {
        "translator.network.source_embedding.weight": [[-0.6, -0.8], [0.0, -1.0], [0.0, 0.0]]
    }
    torch.testing.assert_close(get_nonzero_gradients(joint_loss), expected, atol=1e-6, rtol=0)


def test_eq_16_updates_both_decoders_embeddings(joint_loss):
    joint_loss.translator.network.embedding.weight.data[2] = torch.tensor([7.0, 1])
    joint_loss.autoencoder.network.embedding.weight.data[0] = torch.tensor([1.0, 9])
    word_ids = torch.tensor([[2], [0]])

    distance = joint_loss.compute_connection_terms(word_ids, word_ids)[1]
    distance.backward()

    assert distance.item() == pytest.approx(10)
    expected = {
        "translator.network.embedding.weight": [[0.0, 0.0], [0.0, 0.0], [0.6, -0.8]],
        "autoencoder.network.embedding.weight": [[-0.6, 0.8], [0.0, 0.0], [0.0, 0.0]],
    }
    torch.testing.assert_close(get_nonzero_gradients(joint_loss), expected, atol=1e-6, rtol=0)
