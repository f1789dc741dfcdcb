"""Framing, log-mel, MFCC and augmentation, as pure TensorFlow functions."""

from tfx_audio.features.augment import mix_noise, random_gain, spec_augment, time_shift
from tfx_audio.features.spectral import frame, log_mel, mfcc

__all__ = ["frame", "log_mel", "mfcc", "mix_noise", "random_gain", "spec_augment", "time_shift"]
