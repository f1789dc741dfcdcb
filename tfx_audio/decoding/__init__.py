"""Bytes to samples: audio files, call captures, mixing and resampling."""
