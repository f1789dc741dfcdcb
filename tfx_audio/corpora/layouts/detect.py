"""Recognises a corpus's layout and lists its clips."""

import itertools
import re
from collections.abc import Callable, Collection

from tfx_audio.common.errors import CorpusError, DecodeError
from tfx_audio.corpora import file_kinds, names
from tfx_audio.corpora.file_kinds import AUDIO, OTHER, TEXT
from tfx_audio.corpora.formats import table_files
from tfx_audio.corpora.formats.headerless import NoHeaderError
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import kaldi, librispeech, listings, manifest_search
from tfx_audio.corpora.layouts.accounting import Found, accounted
from tfx_audio.corpora.layouts.folders import Folders
from tfx_audio.corpora.layouts.listings import Listing
from tfx_audio.corpora.layouts.manifests import Manifest
from tfx_audio.corpora.layouts.tracks import Tracks
from tfx_audio.corpora.notes import Notes
from tfx_audio.corpora.options import EVENTS, CorpusOptions
from tfx_audio.corpora.references import Inputs
from tfx_audio.corpora.tables.delimited import NoAudioColumnError


def scan(inventory: Inventory, options: CorpusOptions) -> tuple[str, Inputs]:
    """Returns a phrase that says what was found, and every input."""
    aliases = {"ljspeech": "manifest", "esc50": "manifest"}
    wanted = aliases.get(options.layout, options.layout)
    try:
        for layout, recognise in _LAYOUTS.items():
            if wanted in ("auto", layout) and (found := recognise(inventory, options)):
                return found.phrase, accounted(found, inventory, options)
    except DecodeError as error:
        raise CorpusError(f"A table in {inventory.selection} cannot be read: {error}") from None
    raise CorpusError(
        f"{inventory.selection} is not laid out as {options.layout}. Leave out layout (--layout) "
        "to have it detected."
    )


def _kaldi(inventory: Inventory, options: CorpusOptions) -> Found | None:
    # Kaldi's scripts leave copies of the tables in split4/1, split4/2 and so on.
    copies = re.compile(r"(^|/)split\d+\w*/\d+/")
    found = [file for file in inventory.texts_named("wav.scp") if not copies.search(file.name)]
    parts = [kaldi.listing(inventory, scp, options, among_others=len(found) > 1) for scp in found]
    return (
        Found("a Kaldi data folder", listings.joined(parts, inventory.notes), is_known=True)
        if found
        else None
    )


def _common_voice(inventory: Inventory, options: CorpusOptions) -> Found | None:
    if inventory.single:
        return None
    tables: list[File] = []
    marks = itertools.chain(*map(inventory.texts_named, ("train.tsv", "test.tsv", "validated.tsv")))
    marked = (file for file in marks if options.layout != "auto" or _lists_clients(inventory, file))
    for mark in {names.folder(file.name): file for file in marked}.values():
        # The other tables overlap these. Test comes first, so that it keeps a clip listed twice.
        own = [inventory.sibling(mark, f"{split}.tsv") for split in ("test", "dev", "train")]
        tables += list(filter(None, own)) or [mark]

    def read(file: File) -> Inputs:
        if not file.place.size:
            inventory.mark_used(file.name)
            inventory.notes.add_empty_split(names.stem(file.name))
            return
        for manifest in _manifests(inventory, file, options, plain_quotes=True):
            yield from manifest.listing().read(manifest.split)

    inputs = itertools.chain.from_iterable(map(read, tables))
    return Found("Common Voice", inputs, is_known=True) if tables else None


def _lists_clients(inventory: Inventory, table: File) -> bool:
    with inventory.open(table) as opened:
        return b"client_id" in opened.read(200).replace(b"\0", b"").lower()


def _librispeech(inventory: Inventory, options: CorpusOptions) -> Found | None:
    if options.layout == "auto" and (
        options.name_pattern
        or options.annotations == EVENTS
        or not librispeech.is_librispeech(inventory)
    ):
        return None
    return Found("LibriSpeech", librispeech.read(inventory), is_listed=False, is_known=True)


def _parquet(inventory: Inventory, options: CorpusOptions) -> Found | None:
    tables = [file for file in inventory.of_kind(OTHER) if names.suffix(file.name) == "parquet"]
    if not tables or (options.layout == "auto" and inventory.count(AUDIO)):
        return None
    from tfx_audio.corpora.layouts import parquet

    if (
        options.layout == "auto"
        and inventory.single
        and not parquet.holds_bytes(inventory, *tables)
    ):
        return None
    parts = (parquet.read(inventory, t, options, among_others=len(tables) > 1) for t in tables)
    return Found("Parquet tables", itertools.chain.from_iterable(parts), is_known=True)


def _manifests(
    inventory: Inventory, file: File, options: CorpusOptions, *, plain_quotes: bool = False
) -> list[Manifest]:
    tables = table_files.open_tables(
        inventory, file, options.columns or {}, plain_quotes=plain_quotes
    )
    return [Manifest(inventory, file, table, options) for table in tables]


def _manifest(inventory: Inventory, options: CorpusOptions) -> Found | None:
    if inventory.single:
        return _one_table(inventory, inventory.single, options)
    if not inventory.count(TEXT) and not inventory.count(OTHER):
        return None
    folders = Folders(inventory)
    found = manifest_search.search(inventory, options, folders)
    chosen = _tables_tracks_or_folders(found, folders, inventory, options)
    return chosen and chosen._replace(failed=found.failed)


def _tables_tracks_or_folders(
    found: manifest_search.Found, folders: Folders, inventory: Inventory, options: CorpusOptions
) -> Found | None:
    has_labels = len(folders.labels) > 1
    lists = [manifest.listing() for manifest in found.lists]
    has_times = any(manifest.has_times for manifest in found.tables)
    wants_tracks = not found.tables or (options.annotations == EVENTS and not has_times)
    if (
        options.layout == "auto"
        and wants_tracks
        and (timed := _tracks(inventory, options, has_labels))
    ):
        return timed._replace(lists=lists)
    if found.failure:
        raise found.failure
    for manifest in found.tables if has_labels and not options.name_pattern else ():
        if not manifest.says_what_clips_are and not manifest.is_empty:
            message = (
                "They have no label, and the folders were not used for one; see --columns "
                "label=COLUMN and --name-pattern '{label}/{}'"
            )
            inventory.notes.add("no-label-column", message, manifest.name)
    if found.tables:
        return _of_tables(found.tables, lists, folders.labels, inventory.notes)
    if not lists and options.layout != "auto":
        return None
    listed = ", with the splits in " + ", ".join(item.name for item in lists) if lists else ""
    inputs = folders.read(options, has_lists=bool(lists))
    return Found(f"folders{listed}", inputs, lists, is_listed=False)


def _one_table(inventory: Inventory, file: File, options: CorpusOptions) -> Found | None:
    is_table = file_kinds.kind_of(file.name) == TEXT or names.suffix(file.name) == "parquet"
    if not is_table and options.layout == "auto":
        return None
    try:
        return _of_tables(_manifests(inventory, file, options), [], (), inventory.notes)
    except (NoAudioColumnError, NoHeaderError):
        if options.layout == "auto" and (timed := _tracks(inventory, options)):
            return timed
        raise


def _of_tables(
    tables: list[Manifest], lists: list[Listing], folder_labels: Collection[str], notes: Notes
) -> Found | None:
    filled = [manifest for manifest in tables if not manifest.is_empty]
    if not filled:
        return None
    more = f", and {len(filled) - 1} more" if filled[1:] else ""
    phrase = filled[0].table.form or f"the manifest {filled[0].describe()}{more}"
    if names.base(filled[0].file.name) == "esc50.csv":
        phrase = "ESC-50"
    return Found(phrase, listings.joined([m.listing(folder_labels) for m in tables], notes), lists)


def _tracks(inventory: Inventory, options: CorpusOptions, has_labels: bool = False) -> Found | None:
    tracks = Tracks(inventory, options)
    form = tracks.find(has_labels=has_labels)
    return Found(form, tracks.read()) if form else None


def _folders(inventory: Inventory, options: CorpusOptions) -> Found | None:
    return Found("folders", Folders(inventory).read(options), is_listed=False)


# In the order that they are tried. A new layout is a function here and a name in LAYOUTS.
_LAYOUTS: dict[str, Callable[[Inventory, CorpusOptions], Found | None]] = {
    "kaldi": _kaldi,
    "common-voice": _common_voice,
    "parquet": _parquet,
    "librispeech": _librispeech,
    "manifest": _manifest,
    "tracks": _tracks,
    "folders": _folders,
}
