"""Fourier transforms against ONNX Runtime."""

import numpy as np
import pytest

from tests.support.onnx_models import check_op

SIGNAL = np.random.default_rng(0).standard_normal((2, 12, 2), "f4")


@pytest.mark.parametrize("length", [7, 16])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 1), (2, 0, 0), (2, 1, 0)])
def test_dft_cuts_or_pads(parts, inverse, onesided, length):
    settings = {"inverse": inverse, "onesided": onesided, "atol": 1e-4}
    check_op("DFT", [SIGNAL[..., :parts]], [length], opset=17, **settings)


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize("length", [5, 256])
def test_stft_with_a_window(rng, onesided, length):
    signal, window = rng.standard_normal((2, length + 7, 1), "f4"), np.hanning(length).astype("f4")
    check_op("STFT", [signal], [3, window, length], onesided=onesided, atol=1e-4)


@pytest.mark.parametrize("length", [20, 256])
def test_the_phase_that_pytorch_exports_is_pytorchs(length):
    signal = np.full((1, length, 1), -0.5, "f4")
    spectrum = check_op("STFT", [signal], [5, None, length], atol=1e-4)["out0"]
    real, imaginary = spectrum[0, 0].T
    with np.errstate(divide="ignore"):
        phases = np.arctan(imaginary / real) + (real < 0) * np.where(imaginary > 0, np.pi, -np.pi)
    assert phases[0] == np.pi
    assert np.isfinite(phases).all()


def test_mel_weights_for_speech():
    check_op("MelWeightMatrix", [], [40, 400, 16000, np.float32(20), np.float32(7600)])
