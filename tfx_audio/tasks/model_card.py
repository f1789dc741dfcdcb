"""Finds a pushed model, and what it says of itself."""

from tfx_audio.storage import files

# Holds the sample rate and the labels, for callers that must prepare the model's input.
CARD = "assets.extra/tfx_audio.json"


def latest_version(folder: str) -> str | None:
    """Returns the newest numbered model in a folder, as TensorFlow Serving would."""
    versions = [name for name in files.children(folder) if name.isdecimal()]
    return files.join(folder, max(versions, key=int)) if versions else None
