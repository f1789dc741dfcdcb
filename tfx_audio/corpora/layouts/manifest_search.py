"""Finds which of a folder's tables describe its audio, and which only lie beside it."""

import dataclasses
import heapq
import itertools
import re
from collections.abc import Iterator

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora import file_kinds, names, split_names
from tfx_audio.corpora.file_kinds import AUDIO, OTHER, TABLE_SUFFIXES
from tfx_audio.corpora.formats import table_files
from tfx_audio.corpora.formats.headerless import NoHeaderError
from tfx_audio.corpora.inventory import File, Inventory
from tfx_audio.corpora.layouts import listings, partners
from tfx_audio.corpora.layouts.folders import Folders
from tfx_audio.corpora.layouts.manifests import Manifest
from tfx_audio.corpora.options import CorpusOptions
from tfx_audio.corpora.tables import cell_values
from tfx_audio.corpora.tables.delimited import NoAudioColumnError
from tfx_audio.corpora.texts import EncodingError, Text

_MOST_TABLES_TRIED, _MOST_PLAIN_FILES_TRIED = 2000, 200
# These files can hold any text, so one is used only if it parses as a table.
_PLAIN_SUFFIXES = ("txt", "list", "lst")
_USUAL_SUFFIXES = ("csv", "tsv", "psv", "jsonl", "ndjson", "json")
_OF_A_MODEL = re.compile("score|predict|probabilit|confidence|result")
_NAMED_AS_ONE = re.compile("metadata|manifest")


@dataclasses.dataclass
class Found:
    """What the tables in a corpus turned out to be.

    Attributes:
        tables: Those that give clips. Without any, the folders do.
        lists: Those that only give files their splits.
        failed: Why each of the others could not be read as either.
        failure: Why no table could be read, if the options show that the user expects one.
    """

    tables: list[Manifest] = dataclasses.field(default_factory=list)
    lists: list[Manifest] = dataclasses.field(default_factory=list)
    failed: dict[str, str] = dataclasses.field(default_factory=dict)
    failure: CorpusError | None = None


def search(inventory: Inventory, options: CorpusOptions, folders: Folders) -> Found:
    candidates = _candidates(inventory)
    found, failures, stems = Found(), list[tuple[File, CorpusError]](), set[str]()
    for file in candidates:
        stem = names.stem(names.without_gz(file.name))
        if stem in stems or _is_spare(file, found, inventory):
            continue
        try:
            opened = _open(inventory, file, options, among_others=len(candidates) > 1)
        except CorpusError as error:
            if _must_be_read(inventory, file, error):
                raise
            if not _is_plain(file) or isinstance(error, NoHeaderError):
                failures.append((file, error))
            continue
        stems.update([stem] if opened.tables or opened.lists else [])
        found.tables += opened.tables
        found.lists += opened.lists
    is_asked_for = options.columns or options.audio_root or not inventory.count(AUDIO)
    failure = failures[0][1] if failures and is_asked_for and not found.tables else None
    found.tables.sort(key=lambda manifest: (manifest.name.count("/"), manifest.file.name))
    kept = _without_weaker_tables(found, inventory, options, folders)
    return Found(
        kept.tables, kept.lists, {file.name: str(error) for file, error in failures}, failure
    )


def _candidates(inventory: Inventory) -> list[File]:
    """Returns the likeliest files first. A recording's own sidecar is not one."""

    def tables(*, plain: bool) -> Iterator[File]:
        for file in itertools.chain(inventory.texts_apart(), inventory.of_kind(OTHER)):
            if (
                file_kinds.text_suffix(file.name) in TABLE_SUFFIXES
                and _is_plain(file) == plain
                and not (plain and file_kinds.is_prose(file.name))
                and "submission" not in names.base(file.name).lower()
                and not partners.recording_beside(inventory, file.name)
            ):
                yield file

    def rank(file: File) -> tuple[bool, int, int, str]:
        suffix = TABLE_SUFFIXES.index(file_kinds.text_suffix(file.name))
        return (
            names.suffix(file.name) not in _USUAL_SUFFIXES,
            suffix,
            file.name.count("/"),
            file.name,
        )

    return heapq.nsmallest(_MOST_TABLES_TRIED, tables(plain=False), rank) + heapq.nsmallest(
        _MOST_PLAIN_FILES_TRIED, tables(plain=True), rank
    )


def _is_spare(file: File, found: Found, inventory: Inventory) -> bool:
    """Says whether a workbook or a list is only a copy beside the corpus's real manifests."""
    if names.suffix(file.name) in _USUAL_SUFFIXES:
        return False
    usual = [m for m in found.tables if names.suffix(m.file.name) in _USUAL_SUFFIXES]
    if split := listings.table_split(file.name, (), among_others=True):
        return any(split_names.role(m.split or "") == split_names.role(split) for m in usual)
    half = inventory.count(AUDIO) // 2
    return any(m.says_what_clips_are and (_is_meant(m) or m.lists_more_than(half)) for m in usual)


def _is_plain(file: File) -> bool:
    return file_kinds.text_suffix(file.name) in _PLAIN_SUFFIXES


def _open(inventory: Inventory, file: File, options: CorpusOptions, *, among_others: bool) -> Found:
    split = listings.table_split(file.name, (), among_others=True)
    try:
        tables = table_files.open_tables(inventory, file, options.columns or {})
        opened = [Manifest(inventory, file, t, options, among_others=among_others) for t in tables]
    except CorpusError as error:
        is_headerless = isinstance(error, NoHeaderError)
        if not split or not (is_headerless or _is_plain(file)) or isinstance(error, EncodingError):
            raise
        listed = _as_list(inventory, file, options)
        if is_headerless and listed:
            message = "Only their first column was read; number the rest: --columns audio=1,label=2"
            inventory.notes.add("unread-columns", message, file.name)
        return Found(lists=listed)
    if _is_plain(file):
        opened = [m for m in opened if 2 * m.found_in_sample() > len(m.sample)]
        if all(len(manifest.header) == 1 for manifest in opened):
            return Found(lists=[_named(m) for m in opened if m.split])
        opened = list(map(_named, opened))
    return Found([manifest for manifest in opened if manifest.split or not manifest.is_empty])


def _as_list(inventory: Inventory, file: File, options: CorpusOptions) -> list[Manifest]:
    table, plain = (
        table_files.first_column(inventory, file),
        CorpusOptions(audio_root=options.audio_root),
    )
    manifest = Manifest(inventory, file, table, plain, among_others=True)
    return [_named(manifest)] if 2 * manifest.found_in_sample() > len(manifest.sample) else []


def _named(manifest: Manifest) -> Manifest:
    """Calls the split of testing_list.txt "test"."""
    manifest.split = manifest.split and split_names.usual_name(manifest.split)
    return manifest


def _must_be_read(inventory: Inventory, file: File, error: CorpusError) -> bool:
    """Says whether going on without a table would lose what it says of the audio."""
    suffix = file_kinds.text_suffix(file.name)
    if isinstance(error, EncodingError):
        return not file_kinds.is_prose(file.name) and Text(inventory, file).names_audio()
    if (
        not _NAMED_AS_ONE.search(names.base(file.name).lower())
        or suffix == "json"
        or _is_plain(file)
    ):
        return False
    if not isinstance(error, NoAudioColumnError) or suffix in ("xlsx", "xlsm", "parquet"):
        return not isinstance(error, NoAudioColumnError)
    lines = list(itertools.islice(Text(inventory, file).lines(), 1, 21))
    naming = sum(
        any(next(inventory.audio_named(cell), None) for cell in re.split(r'[,;\t|"\n]', line)[:20])
        for line in lines
    )
    return 2 * naming > len(lines)


def _without_weaker_tables(
    found: Found, inventory: Inventory, options: CorpusOptions, folders: Folders
) -> Found:
    """Skips the tables that give less information than the folders or the other tables."""
    tables = [manifest for manifest in found.tables if not manifest.is_empty]
    described = [manifest for manifest in tables if manifest.says_what_clips_are]
    tables = [manifest for manifest in tables if not _adds_nothing(manifest, described)]
    bare = [manifest for manifest in tables if manifest not in described]
    is_guess = options.layout == "auto" and not options.columns and not options.audio_root
    lists = [manifest for manifest in bare if manifest.split or "split" in manifest.roles]
    if len(bare) == len(tables) and not (
        is_guess
        and len(folders.labels) > 1
        and all(len(m.header) == 1 + ("split" in m.roles) for m in bare)
    ):
        lists = []
    rest = [manifest for manifest in tables if manifest not in lists]
    if is_guess and len(folders.labels) > 1 and all(_repeats(m, folders) for m in rest):
        half = inventory.count(AUDIO) // 2
        if not any(_is_meant(m) or m.lists_more_than(half // len(rest)) for m in rest):
            for manifest in rest:
                if manifest.split or "split" in manifest.roles:
                    lists.append(manifest)
                    continue
                message = (
                    "Skipped, as they list a minority of the audio, which its folders label; "
                    "to use one, give it as SOURCE"
                )
                inventory.notes.add("minority", message, manifest.name)
                inventory.mark_used(manifest.file.name)
                inventory.notes.count_unused(manifest.file.name)
            rest = []
    empty = [manifest for manifest in found.tables if manifest.is_empty]
    return Found(
        [m for m in found.tables if m in rest + empty] if rest else [], found.lists + lists
    )


def _adds_nothing(manifest: Manifest, described: list[Manifest]) -> bool:
    """Says whether a table holds only notes on clips that other tables describe."""
    if not described or manifest in described:
        return False
    is_keyed = manifest.roles["audio"] == manifest.roles.get("id")
    return is_keyed or any(manifest.split and manifest.split == other.split for other in described)


def _repeats(manifest: Manifest, folders: Folders) -> bool:
    """Says whether a table has no label that the folders lack, and no text or times.

    A table named as a model's results has none to trust.
    """
    if not manifest.says_what_clips_are:
        return True
    if _OF_A_MODEL.search(names.base(manifest.name).lower()):
        return True
    labels = {
        cell_values.as_text(row.get(manifest.roles.get("label", ""))) for row in manifest.sample
    }
    return not ("text" in manifest.roles or manifest.has_times) and labels <= folders.labels


def _is_meant(manifest: Manifest) -> bool:
    is_train = split_names.role(manifest.split or "") == split_names.TRAIN
    return is_train or _NAMED_AS_ONE.search(names.base(manifest.file.name).lower()) is not None
