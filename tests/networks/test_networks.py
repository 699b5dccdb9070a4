import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unbraid.networks.choice import build_decoder, build_encoder
from unbraid.networks.layers import FourierFeatures, PartialInstanceNorm
from unbraid.networks.settings import NetworkSettings
from unbraid.networks.windowed import Window, fits_window


@pytest.mark.parametrize("kind", ["convolutional", "patches", "mlp", "windowed"])
@given(shape=st.tuples(st.integers(1, 5), st.integers(1, 70), st.integers(1, 70)))
def test_fast_networks_fit_any_picture(kind, shape):
    settings = NetworkSettings(kind=kind, width=2, instance_norm=0.5, frequencies=2)
    assert build_encoder(settings, shape, 6)(torch.rand(2, *shape)).shape == (2, 12)
    assert build_decoder(settings, shape, 6)(torch.rand(2, 6)).shape == (2, *shape)


@given(channels=st.integers(1, 5), seed=st.integers(0, 99))
def test_only_the_first_channels_are_standardised(channels, seed):
    x = 3 + 2 * torch.randn(2, 5, 4, 6, generator=torch.Generator().manual_seed(seed))
    expected = torch.cat([torch.nn.functional.instance_norm(x[:, :channels]), x[:, channels:]], 1)
    torch.testing.assert_close(PartialInstanceNorm(channels)(x), expected)


def test_fourier_features():
    expected = [[0.5, math.sin(0.5), math.sin(1), math.cos(0.5), math.cos(1)]]
    torch.testing.assert_close(FourierFeatures(2)(torch.tensor([[0.5]])), torch.tensor(expected))


def convolutions(kernel, *channels, normalised):
    pairs = zip(channels, channels[1:], strict=False)
    return sum(a * b * kernel**2 + b + 2 * b * normalised for a, b in pairs)


@pytest.mark.parametrize(
    ("kind", "shape", "encoder", "decoder"),
    [
        (
            "clear",
            (1, 28, 28),
            convolutions(3, 1, 32, 64, 128, normalised=True) + 2049 * 20,
            13 * 2048 + convolutions(3, 128, 64, 32, 1, normalised=True),
        ),
        (
            "clear",
            (3, 64, 64),
            convolutions(4, 3, 32, 64, 128, 256, 512, normalised=True) + 2049 * 20,
            13 * 2048 + convolutions(4, 512, 256, 128, 64, 32, 3, normalised=True),
        ),
        (
            "standard",
            (3, 64, 64),
            convolutions(4, 3, 32, 32, normalised=False)
            + convolutions(2, 32, 64, 64, normalised=False)
            + 1025 * 256
            + 257 * 20,
            11 * 256 + 257 * 1024 + convolutions(4, 64, 64, 32, 32, 3, normalised=False),
        ),
    ],
)
def test_published_networks_have_the_published_sizes(kind, shape, encoder, decoder):
    networks = [
        build(NetworkSettings(kind=kind), shape, 10) for build in (build_encoder, build_decoder)
    ]
    assert [sum(p.numel() for p in network.parameters()) for network in networks] == [
        encoder,
        decoder,
    ]
    assert networks[1](networks[0](torch.rand(2, *shape))[:, :10]).shape == (2, *shape)


def test_the_window_follows_its_object():
    pictures = torch.zeros(2, 1, 16, 24)
    pictures[0, 0, 2:6, 3:5] = pictures[1, 0, 9:13, 15:17] = 1
    window = Window((1, 16, 24))
    shift = window.centre_of_ink(pictures)
    patches = window.cut(pictures, shift)
    torch.testing.assert_close(patches[0], patches[1])
    torch.testing.assert_close(window.paste(patches, shift), pictures)
    assert fits_window(pictures)
    assert not fits_window(pictures + 0.1)
