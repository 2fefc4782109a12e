"""Sound: WAV files, spectrograms and cepstra. TensorFlow works these out in double precision."""

import io
import wave

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from flatgraph.compose import strings
from flatgraph.errors import InvalidArgumentError, UnsupportedError, quoted
from flatgraph.formats.tensorflow.rules.fourier import spend_on_transform
from flatgraph.formats.tensorflow.rules.registry import op
from flatgraph.ir.types import FLOAT32, FLOAT64, INT32, Array
from flatgraph.ops import interruptible
from flatgraph.ops.primitive import require
from flatgraph.trace import functions as fn
from flatgraph.trace.costs import PER_CELL, PER_OBJECT
from flatgraph.trace.tensor import Tensor, constant

_LEAST_ENERGY = 1e-12


@op("DecodeWav", outputs=("audio", "sample_rate"), compiled=False)
def decode_wav(
    contents: Tensor, *, desired_channels: int = -1, desired_samples: int = -1
) -> list[Tensor]:
    """The last channel is repeated, and zeros follow the last sample, as far as is desired."""
    samples, rate = _pcm(strings.single(contents))
    count, channels = (
        own if desired == -1 else desired
        for own, desired in zip(samples.shape, (desired_samples, desired_channels), strict=True)
    )
    fn.reserve((3, count, channels), FLOAT32)
    fn.reserve((2, channels), FLOAT64)
    audio = np.zeros((count, channels), FLOAT32)
    audio[: len(samples)] = samples[:count, np.minimum(np.arange(channels), samples.shape[1] - 1)]
    audio /= 2**15
    return [constant(audio), constant(rate, INT32)]


def _pcm(data: bytes) -> tuple[Array, int]:
    fn.spend(PER_OBJECT * data.find(b"data"))  # the chunks before it are skipped in Python
    try:
        with wave.open(io.BytesIO(data)) as sound:
            channels, width, rate, count = sound.getparams()[:4]
            frames = sound.readframes(count)
    except (wave.Error, EOFError, RuntimeError) as error:
        cause = quoted(str(error) or "cut short")
        raise InvalidArgumentError(f"not a valid WAV file: {cause}") from None
    if width != 2:
        raise UnsupportedError(f"a WAV file of {8 * width}-bit samples: only 16 are supported")
    require(len(frames) == 2 * count * channels, "the WAV file is cut short")
    return np.frombuffer(frames, np.int16).reshape(count, channels), rate


@op("AudioSpectrogram", outputs=("spectrogram",), compiled=False, shape_operands=())
def spectrogram(
    audio: Tensor, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Tensor:
    """[samples, channels] to [channels, frames, bins], through a periodic Hann window."""
    import scipy.fft  # slow to import, and few graphs need it

    require(audio.rank == 2 and audio.dtype == FLOAT32, f"{audio.type} is not sound")
    require(window_size > 1 and stride > 0, "the window must be above 1, and the stride above 0")
    samples, length = audio.value().T, 1 << (window_size - 1).bit_length()
    shape = len(samples), max((samples.shape[1] - window_size) // stride + 1, 0)
    if 0 in shape:
        return fn.full((*shape, length // 2 + 1), 0, FLOAT32)
    spend_on_transform((*shape, length), 1, FLOAT64)
    window = 0.5 - 0.5 * np.cos(2 * np.pi / window_size * np.arange(window_size))
    frames = sliding_window_view(samples, window_size, 1)[:, ::stride] * window
    spectrum = scipy.fft.rfft(frames, length)
    power = (spectrum.real**2 + spectrum.imag**2).astype(FLOAT32)
    return constant(power if magnitude_squared else np.sqrt(power))


@op("Mfcc", compiled=False, shape_operands=())
def mfcc(
    power: Tensor,
    sample_rate: Tensor,
    *,
    upper_frequency_limit: float = 4000,
    lower_frequency_limit: float = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Tensor:
    import scipy.fft

    require(power.rank == 3 and power.dtype == FLOAT32, f"{power.type} is not a spectrogram")
    bands, limits = filterbank_channel_count, (lower_frequency_limit, upper_frequency_limit)
    require(0 < dct_coefficient_count <= bands, f"{bands} bands cannot give so many coefficients")
    weights = _mel_weights(power.shape[2], sample_rate.integer(), bands, *limits)
    spend_on_transform((*power.shape[:2], max(bands, power.shape[2])), 1, FLOAT64)
    # Only the bins in range are read, so a NaN in another does no harm.
    used = np.flatnonzero(weights.any(axis=1))
    amplitudes = np.sqrt(power.value()[..., used], dtype=FLOAT64)
    energies = interruptible.product(amplitudes, weights[used], FLOAT64)
    cepstra = scipy.fft.dct(np.log(np.maximum(energies, _LEAST_ENERGY)))
    return constant(cepstra[..., :dct_coefficient_count] / np.sqrt(2 * bands), FLOAT32)


def _mel_weights(bins: int, rate: int, bands: int, low: float, high: float) -> Array:
    """[bins, bands]: triangles that are evenly spaced in mels."""
    require(bins > 1 and rate > 0, "it needs two bins or more, and a positive sample rate")
    hertz = rate / 2 / (bins - 1)
    fits = 0 <= low < high and high / hertz < bins
    require(fits, f"{low} to {high} Hz is not a range within the spectrum")
    fn.reserve((4, bins, bands), FLOAT64)
    fn.spend(4 * PER_CELL * bins * bands)
    bottom, top = np.log1p(low / 700), np.log1p(high / 700)
    places = (np.log1p(np.arange(bins) * hertz / 700) - bottom) / (top - bottom) * (bands + 1)
    weights = np.maximum(1 - abs(places[:, None] - np.arange(1, bands + 1)), 0)
    weights[: int(1.5 + low / hertz)] = weights[int(high / hertz) + 1 :] = 0
    return np.asarray(weights)
