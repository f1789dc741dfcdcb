"""Recognises a corpus's layout and lists its clips."""

import itertools
import re
from collections.abc import Callable, Iterator

from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.corpora import names
from tfx_audio.corpora.inventory import AUDIO, OTHER, TEXT, File, Inventory, kind_of
from tfx_audio.corpora.layouts import folders, kaldi, librispeech, manifests
from tfx_audio.corpora.layouts.manifests import Manifest
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.records.warnings import Warnings

Inputs = Iterator[Reference | Reject]
Found = tuple[str, Inputs] | None

_MOST_TABLES_TRIED = 2000


def scan(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> tuple[str, Inputs]:
    """Returns a phrase that says what was found, and every input."""
    wanted = {"ljspeech": "manifest", "esc50": "manifest"}.get(options.layout, options.layout)
    try:
        for layout, recognise in _LAYOUTS.items():
            if wanted in ("auto", layout) and (found := recognise(inventory, options, notes)):
                return found
    except DecodeError as error:
        raise CorpusError(f"A table in {inventory.selection} cannot be read: {error}") from None
    raise CorpusError(
        f"{inventory.selection} is not laid out as {options.layout}. Leave out layout (--layout) "
        "to have it detected."
    )


def _listed(inventory: Inventory, notes: Warnings, parts: Iterator[Inputs]) -> Inputs:
    """Joins the manifests' rows, then names the audio that none of them lists."""
    yield from itertools.chain.from_iterable(parts)
    for name in inventory.unlisted():
        notes.add("unlisted", "Passed over, as no manifest lists them", name)


def _kaldi(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    # Kaldi's scripts leave copies of the tables in split4/1, split4/2 and so on.
    found = [
        f for f in inventory.named("wav.scp") if not re.search(r"(^|/)split\d+\w*/\d+/", f.name)
    ]
    parts = (kaldi.read(inventory, scp, options) for scp in found)
    return ("a Kaldi data folder", _listed(inventory, notes, parts)) if found else None


def _common_voice(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    if inventory.single:
        return None
    tables: list[File] = []
    marks = itertools.chain(*map(inventory.named, ("train.tsv", "test.tsv", "validated.tsv")))
    marked = (file for file in marks if options.layout != "auto" or _lists_clients(inventory, file))
    for mark in {names.folder(file.name): file for file in marked}.values():
        # The other tables overlap these. Test comes first, so that it keeps a clip listed twice.
        own = [inventory.sibling(mark, f"{split}.tsv") for split in ("test", "dev", "train")]
        tables += list(filter(None, own)) or [mark]

    def read(table: File) -> Inputs:
        if table.place.size:
            return Manifest(inventory, table, options, plain_quotes=True).read(notes)
        notes.add("empty-split", "Left out, as no clip fell into them", names.stem(table.name))
        return iter(())

    return ("Common Voice", _listed(inventory, notes, map(read, tables))) if tables else None


def _lists_clients(inventory: Inventory, table: File) -> bool:
    with inventory.open(table) as opened:
        return b"client_id" in opened.read(200).replace(b"\0", b"").lower()


def _librispeech(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    if options.layout == "auto" and (
        options.name_pattern or not librispeech.is_librispeech(inventory)
    ):
        return None
    return "LibriSpeech", librispeech.read(inventory)


def _parquet(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    tables = [file for file in inventory.of_kind(OTHER) if names.suffix(file.name) == "parquet"]
    if not tables or (options.layout == "auto" and inventory.count(AUDIO)):
        return None
    from tfx_audio.corpora.layouts import parquet

    return "Parquet tables", itertools.chain.from_iterable(
        parquet.read(inventory, t, options) for t in tables
    )


def _manifest(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    if inventory.single:
        is_table = kind_of(inventory.single.name) == TEXT or options.layout != "auto"
        found = [Manifest(inventory, inventory.single, options)] if is_table else []
    else:
        found = _find_manifests(inventory, options, notes)
    filled = [manifest for manifest in found if not manifest.is_empty]
    if not filled:
        return None
    phrase = (
        "the manifest "
        + filled[0].describe()
        + (f", and {len(filled) - 1} more" if filled[1:] else "")
    )
    if filled[0].is_ljspeech:
        phrase = "LJSpeech"
    elif names.base(filled[0].file.name) == "esc50.csv":
        phrase = "ESC-50"
    return phrase, _listed(inventory, notes, (manifest.read(notes) for manifest in found))


def _find_manifests(
    inventory: Inventory, options: CorpusOptions, notes: Warnings
) -> list[Manifest]:
    tables = (
        file
        for file in inventory.of_kind(TEXT)
        if names.suffix(file.name) in manifests.SUFFIXES
        and not any(
            kind_of(twin.name) == AUDIO for twin in inventory.with_stem(names.stem(file.name))
        )
    )
    candidates = list(itertools.islice(tables, _MOST_TABLES_TRIED))
    candidates.sort(key=lambda file: manifests.SUFFIXES.index(names.suffix(file.name)))
    found: dict[tuple[str, str | None], Manifest] = {}
    failures = []
    for file in candidates:
        try:
            manifest = Manifest(inventory, file, options)
        except CorpusError as error:
            if (
                re.search("metadata|manifest", names.base(file.name).lower())
                and names.suffix(file.name) != "json"
            ):
                raise
            failures.append((file.name, error))
            continue
        if manifest.is_empty and not manifest.split:
            continue
        other = found.setdefault((names.folder(file.name), manifest.split), manifest).file.name
        if names.stem(other) != names.stem(file.name):
            raise CorpusError(
                f"{inventory.selection} has two manifests for the same split, {other} and "
                f"{file.name}. Give one of them as the source, or pass --layout folders."
            )
    if (
        failures
        and not found
        and (options.columns or options.audio_root or not inventory.count(AUDIO))
    ):
        raise failures[0][1]
    for name, _ in failures:
        notes.add("not-a-manifest", "Passed over, as they list no audio that we can find", name)
    return sorted(found.values(), key=lambda manifest: manifest.file.name)


def _folders(inventory: Inventory, options: CorpusOptions, notes: Warnings) -> Found:
    return "folders", folders.read(inventory)


# In the order that they are tried. A new layout is a function here and a name in LAYOUTS.
_LAYOUTS: dict[str, Callable[[Inventory, CorpusOptions, Warnings], Found]] = {
    "kaldi": _kaldi,
    "common-voice": _common_voice,
    "parquet": _parquet,
    "librispeech": _librispeech,
    "manifest": _manifest,
    "folders": _folders,
}
