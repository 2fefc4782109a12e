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
def test_stft_with_a_window(onesided):
    window = np.hanning(5).astype("f4")
    check_op("STFT", [SIGNAL[..., :1]], [3, window, 5], onesided=onesided, atol=1e-4)


def test_mel_weights_for_speech():
    check_op("MelWeightMatrix", [], [40, 400, 16000, np.float32(20), np.float32(7600)])
