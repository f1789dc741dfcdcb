"""Every file of a corpus, in folders and archives alike, listed on disk."""

import contextlib
import io
import marshal
import os
import tempfile
import unicodedata
from collections.abc import Iterator
from typing import IO, NamedTuple

from tfx_audio.common.checks import MIB
from tfx_audio.common.errors import DecodeError
from tfx_audio.corpora import names, texts
from tfx_audio.corpora.opener import Opener
from tfx_audio.corpora.selection import Selection, is_clutter
from tfx_audio.decoding import headers
from tfx_audio.storage import archives, files, scratch
from tfx_audio.storage.locations import FileLocation
from tfx_audio.storage.seekable import Window

AUDIO, TEXT, OTHER = "audio", "text", "other"
KALDI_FILES = frozenset(["wav.scp", "text", "segments", "utt2spk", "utt2lang", "spk2gender"])

_MEDIA = headers.AUDIO_SUFFIXES | headers.CAPTURE_SUFFIXES
_TEXT = frozenset(["txt", "lab", "cls", "csv", "tsv", "psv", "json", "jsonl", "ndjson"])
_NEVER_AUDIO = frozenset(["md", "pdf", "png", "jpg", "jpeg", "html", "py", "npy", "textgrid", "xml",
                          "phn", "wrd", "parquet"])  # fmt: skip


class File(NamedTuple):
    """`name` is relative to the corpus. `copy` is where the inventory keeps a copy, or -1."""

    name: str
    place: FileLocation
    copy: int = -1


class Inventory:
    """Lists a selection. An archive counts as a folder of its own name.

    Attributes:
        root: The folder that names are relative to.
        single: The file selected, if the selection is one file and not an archive.
        is_complete: Whether every file under `root` that could matter has been listed.
    """

    def __init__(self, selection: Selection) -> None:
        selection.check_exists()
        self.selection, self.storage = selection, selection.storage
        self.single: File | None = None
        self.has_unnamed_captures = False
        self._db = scratch.database(
            "CREATE TABLE files (name TEXT, key TEXT, stem TEXT, base TEXT, kind TEXT, file BLOB);"
            "CREATE TABLE listed (name TEXT)"
        )
        self._opener = Opener(self.storage)
        # Going back to a compressed tar for each transcript would decompress it each time.
        self._copies = tempfile.TemporaryFile()  # noqa: SIM115
        self._indexed: set[str] = set()
        self._archives: set[str] = set()

        one = self.storage.stat(selection.path)
        self.root = selection.path.rpartition("/")[0] if one else selection.path
        self.is_complete = not selection.pattern and (one is None or archives.is_archive(one.name))
        if one is None:
            for entry in selection.entries():
                place = FileLocation(files.join(self.root, entry.name), entry.size, entry.stamp)
                if archives.is_archive(entry.name):
                    self._archives.add(_as_text(entry.name))
                    self._add_archive(place._replace(version=entry.version), entry.name + "/")
                else:
                    self._add(entry.name, place)
        elif archives.is_archive(one.name):
            self._add_archive(FileLocation(*one[:3], version=one.version), "")
        else:
            self.single = self._add(
                names.base(one.name), FileLocation(one.name, one.size, one.stamp)
            )

    def close(self) -> None:
        self._db.close()
        self._opener.close()
        self._copies.close()

    def of_kind(self, kind: str) -> Iterator[File]:
        """Yields the files of a kind, sorted by name."""
        return self._select("kind = ? ORDER BY name, rowid", kind)

    def names_of_kind(self, kind: str) -> Iterator[str]:
        """Yields their names alone, in no set order, which is several times as quick."""
        return (
            name for (name,) in self._db.execute("SELECT name FROM files WHERE kind = ?", [kind])
        )

    def named(self, base: str) -> Iterator[File]:
        """Yields the files of this name in any folder and any letter case, sorted."""
        self._index("base")
        return self._select("base = ? ORDER BY name", _key(base))

    def with_stem(self, stem: str) -> Iterator[File]:
        """Yields the files whose name is `stem` and one extension."""
        self._index("stem")
        return self._select("stem = ? ORDER BY name", unicodedata.normalize("NFC", stem))

    def find(self, name: str) -> File | None:
        """Finds a file by name; or else the only one that differs in case or accents' form."""
        self._index("key")
        found = list(self._select("key = ?", _key(name)))
        return next((f for f in found if f.name == name), found[0] if len(found) == 1 else None)

    def sibling(self, file: File, base: str) -> File | None:
        """Finds a file beside another, whether or not it was selected."""
        name = names.folder(file.name) + base
        if (found := self.find(name)) or self.is_complete:
            return found
        entry = self.storage.stat(files.join(self.root, name))
        return entry and File(name, FileLocation(entry.name, entry.size, entry.stamp))

    def mark_listed(self, name: str) -> None:
        self._db.execute("INSERT INTO listed VALUES (?)", [name])

    def unlisted(self) -> Iterator[str]:
        """Yields the audio that has not been marked."""
        query = "SELECT name FROM files WHERE kind = ? EXCEPT SELECT name FROM listed ORDER BY 1"
        return (name for (name,) in self._db.execute(query, [AUDIO]))

    def pairs(self, file: File) -> Iterator[tuple[str, str]]:
        """Yields the first word and the rest of each line, as Kaldi and LibriSpeech write them."""
        with self.open(file) as opened:
            for line in texts.lines(opened, file.name, texts.encoding_of(opened)):
                if words := line.split(maxsplit=1):
                    yield words[0], "".join(words[1:]).strip()

    def count(self, kind: str) -> int:
        return int(
            self._db.execute("SELECT count(*) FROM files WHERE kind = ?", [kind]).fetchone()[0]
        )

    def folders(self, name: str) -> list[str]:
        """Returns the folders above a file, without the archives among them."""
        parts = name.split("/")[:-1]
        if not self._archives:
            return parts
        return [p for n, p in enumerate(parts, 1) if "/".join(parts[:n]) not in self._archives]

    @contextlib.contextmanager
    def open(self, file: File) -> Iterator[IO[bytes]]:
        if file.copy >= 0:
            self._copies.flush()
            descriptor = self._copies.fileno()
            window = Window(
                lambda at, size: os.pread(descriptor, size, at), file.copy, file.place.size
            )
            yield io.BufferedReader(window)
        elif file.place.size <= MIB:
            with self._opener.open(file.place) as opened:
                content = io.BytesIO(opened.read())
            yield content
        else:
            # An opener of its own, since the shared one may turn to another archive meanwhile.
            with (
                contextlib.closing(Opener(self.storage)) as opener,
                opener.open(file.place) as opened,
            ):
                yield io.BufferedReader(opened) if isinstance(opened, io.FileIO) else opened

    def _select(self, where: str, value: str) -> Iterator[File]:
        for (blob,) in self._db.execute(f"SELECT file FROM files WHERE {where}", [value]):
            name, place, copy = marshal.loads(blob)
            yield File(name, FileLocation(*place), copy)

    def _index(self, column: str) -> None:
        if column not in self._indexed:
            self._indexed.add(column)
            self._db.execute(f"CREATE INDEX by_{column} ON files ({column})")

    def _add_archive(self, archive: FileLocation, prefix: str) -> None:
        for member in archives.members(self.storage, archive):
            if any(map(is_clutter, member.name.split("/"))):
                continue
            if member.link is None:
                self._add(prefix + member.name, member.place, member.content)
            elif target := self.find(_as_text(prefix + member.link)):
                name = _as_text(prefix + member.name)
                self._insert(target._replace(name=name), kind_of(name) or OTHER)
            elif kind_of(member.name) == AUDIO:
                self._add(prefix + member.name, member.place._replace(size=-1))

    def _add(self, name: str, place: FileLocation, content: IO[bytes] | None = None) -> File:
        kind = kind_of(name) or self._sniff(place, content)
        copy = -1
        if kind == TEXT and content is not None:
            copy = self._copies.tell()
            for done in range(0, place.size, MIB):
                self._copies.write(content.read(min(MIB, place.size - done)))
        file = File(_as_text(name), place, copy)
        self._insert(file, kind)
        return file

    def _insert(self, file: File, kind: str) -> None:
        key, stem = _key(file.name), unicodedata.normalize("NFC", names.stem(file.name))
        blob = marshal.dumps((file.name, tuple(file.place), file.copy))
        self._db.execute(
            "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)",
            (file.name, key, stem, names.base(key), kind, blob),
        )

    def _sniff(self, place: FileLocation, content: IO[bytes] | None) -> str:
        if content is not None:
            head = content.read(min(place.size, headers.HEAD_BYTES))
        else:
            try:
                with self._opener.open(place) as file:
                    head = file.read(headers.HEAD_BYTES)
            except DecodeError:
                return OTHER
        container = headers.container(io.BytesIO(head))
        self.has_unnamed_captures |= container == "capture"
        return AUDIO if container else OTHER


def kind_of(name: str) -> str | None:
    """Says what a name alone tells of a file."""
    suffix = names.suffix(name)
    if suffix in _MEDIA:
        return AUDIO
    if suffix in _TEXT or names.base(name) in KALDI_FILES:
        return TEXT
    return OTHER if suffix in _NEVER_AUDIO else None


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _as_text(name: str) -> str:
    """Spells out the bytes of a name that is not UTF-8, since a feature must be."""
    if name.isascii():
        return name
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
