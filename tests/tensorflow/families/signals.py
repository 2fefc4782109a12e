"""Complex numbers, Fourier transforms and sound."""

import io
import wave

import numpy as np
import tensorflow as tf

ops, signal = tf.raw_ops, tf.signal


def parts(*values):
    return [[tf.math.real(z), tf.math.imag(z)] for z in values]


def cases(rng):
    x, sound = rng.standard_normal((2, 3, 6), "f4"), rng.standard_normal((2, 70), "f4")
    yield "real", real_transforms, x
    yield "double", lambda x: [tf.abs(z := signal.rfft(x)), signal.irfft(z)], x[0].astype("f8")
    yield "complex", complex_transforms, x[:, :2, :3], x[:, 1:, 3:]
    yield "arithmetic", arithmetic, x[0, :, :2], x[1, :, :2]
    yield "movement", movement, x[0], x[1]
    far = np.float32([[0, 3e30, 3e-30, np.inf, np.nan], [0, -4e30, 4e-30, np.inf, 1]])
    yield "magnitude", lambda x: tf.math.log(tf.abs(tf.complex(x[0], x[1]))), far
    yield "stft~1e-4", stft, sound
    yield "dct", lambda x: [signal.dct(x), signal.idct(x, norm="ortho")], x[0]
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes(rng.integers(-(2**15), 2**15, 180, "i2").tobytes())
    yield "speech", speech, np.array(file.getvalue(), object)


def real_transforms(x):
    one, two, three = signal.rfft(x, [5]), signal.rfft2d(x, [4, 4]), signal.rfft3d(x)
    back = signal.irfft(one, [7]), signal.irfft(one), signal.irfft2d(two), signal.irfft3d(three)
    return [parts(one, two, three), back]


def complex_transforms(a, b):
    z = tf.complex(a, b)
    return parts(signal.fft(z), signal.ifft(z), signal.fft2d(z), signal.ifft3d(z))


def arithmetic(a, b):
    z, w = tf.complex(a, b), tf.complex(b[0], 2.0)
    wide = tf.cast(z, tf.complex128) * np.array([1 + 2j, -1j])
    results = z * w, z / w, z - w + 1j, -tf.square(z), tf.exp(z), tf.math.conj(z)
    more = tf.cast(a, tf.complex64), tf.cast(wide, tf.complex64)
    return [parts(*results, *more), tf.math.angle(z), ops.Cast(x=z, DstT=tf.float32)]


def movement(a, b):
    z = tf.complex(a, b)
    moved = (
        z[..., 1::2],
        tf.transpose(z)[-1],
        tf.reshape(z, [2, -1]),
        tf.concat([z, z[:, :1]], -1),
        tf.pad(z, [[0, 1], [1, 0]]),
        tf.gather(z, [2, 0], axis=-1),
        tf.reduce_mean(z, -1),
        tf.where(a > 0, z, -z),
        *tf.split(z, 2, -1),
    )
    return [parts(*moved), ops.Shape(input=z), ops.Size(input=z)]


def stft(x):
    spectrum = signal.stft(x, 12, 8, pad_end=True)
    mels = tf.abs(spectrum) @ signal.linear_to_mel_weight_matrix(4, 9, 8000)
    cepstra = signal.mfccs_from_log_mel_spectrograms(tf.math.log(mels + 1e-3))
    return [cepstra, signal.inverse_stft(spectrum, 12, 8)]


def speech(contents):
    audio, rate = tf.audio.decode_wav(contents)
    power = ops.AudioSpectrogram(input=audio, window_size=50, stride=20, magnitude_squared=True)
    limits = {"lower_frequency_limit": 300, "upper_frequency_limit": 3000}
    return [
        tf.audio.decode_wav(contents, 3, 92),
        tf.audio.decode_wav(contents, 1, 4),
        ops.AudioSpectrogram(input=audio, window_size=8, stride=41),
        ops.AudioSpectrogram(input=audio, window_size=91, stride=100),
        ops.Mfcc(spectrogram=power, sample_rate=rate),
        ops.Mfcc(spectrogram=power, sample_rate=rate, filterbank_channel_count=13, **limits),
    ]
