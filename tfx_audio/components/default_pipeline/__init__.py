"""The pipeline of `tfx-audio run`."""
