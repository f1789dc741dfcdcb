"""Completes what a layout found, so that every file is used, rejected or counted."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfx_audio.corpora import file_kinds, names
from tfx_audio.corpora.file_kinds import AUDIO, OTHER, TEXT
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import events, listings
from tfx_audio.corpora.layouts.listings import Listing
from tfx_audio.corpora.options import EVENTS, CorpusOptions
from tfx_audio.corpora.references import Inputs


class Found(NamedTuple):
    """A corpus as one layout reads it.

    Attributes:
        phrase: Describes the layout, for the summary.
        lists: Tables that only give files their splits.
        is_listed: Whether audio is used only if something lists it.
        is_known: Whether the layout is one whose other files are known not to matter.
        failed: Why each table that is no manifest could not be read as one.
    """

    phrase: str
    inputs: Inputs
    lists: Sequence[Listing] = ()
    is_listed: bool = True
    is_known: bool = False
    failed: Mapping[str, str] = {}


def accounted(found: Found, inventory: Inventory, options: CorpusOptions) -> Inputs:
    notes, inputs = inventory.notes, found.inputs

    def unlisted() -> Iterator[File]:
        yield from inventory.unused(AUDIO) if found.is_listed else ()

    if options.annotations == EVENTS:
        inputs = events.as_recordings(inputs, unlisted(), options.label_separator, notes)
    yield from inventory.rejects()
    yield from listings.with_splits_of(found.lists, inputs, notes)
    left = 0
    for file in unlisted() if options.annotations != EVENTS else ():
        left += 1
        notes.count_unused(file.name)
        notes.add("unlisted", "Skipped, as no manifest lists them", file.name)
    if 2 * left > inventory.count(AUDIO) and options.layout == "auto":
        message = "Only a minority of the audio is listed; to read it all, give --layout folders"
        notes.add("minority", message, found.phrase)
    others = itertools.chain(inventory.unused(TEXT), inventory.unused(OTHER))
    for file in others:
        if file.name in found.failed:
            reason = found.failed[file.name].removesuffix(".")
            notes.add(
                "not-a-manifest", f"Not read as manifests, the first because {reason}", file.name
            )
        elif warning := file_kinds.warning_if_unused(file.name, of_annotations=not found.is_known):
            # A thousand files of one kind must not hide the only one of another.
            is_new_kind = f".{names.suffix(file.name)}" not in notes.unused
            notes.add(*warning, file.name, first=is_new_kind)
        notes.count_unused(file.name)
