"""Recognises a corpus's layout and lists its clips."""

from collections.abc import Iterator

from tfx_audio.common.options import IngestOptions
from tfx_audio.corpora import folders
from tfx_audio.corpora.inventory import Inventory
from tfx_audio.corpora.references import Notes, Reference, Reject


def scan(
    inventory: Inventory, options: IngestOptions, notes: Notes
) -> tuple[str, Iterator[Reference | Reject]]:
    """Returns a phrase that says what was found, and every input."""
    return "folders", folders.read(inventory)
