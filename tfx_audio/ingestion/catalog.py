"""Every clip of a corpus with its split and features, in the order that it will be stored."""

import contextlib
import marshal
import math
from collections.abc import Callable, Iterator, Sequence

from tfx_audio.common import progress
from tfx_audio.common.errors import CorpusError, OptionError
from tfx_audio.corpora import names, splits
from tfx_audio.corpora.inventory import Inventory
from tfx_audio.corpora.layouts.detect import scan
from tfx_audio.corpora.names import NamePattern
from tfx_audio.corpora.references import Reference, Reject
from tfx_audio.corpora.selection import Selection
from tfx_audio.corpora.tables import cell_values
from tfx_audio.decoding.headers import CAPTURE_SUFFIXES
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records import events
from tfx_audio.records.clip_encoder import CLIP_FEATURES
from tfx_audio.records.decoder import AUDIO, COMPANIONS, ENCODING
from tfx_audio.records.warnings import Warnings
from tfx_audio.storage import scratch
from tfx_audio.storage.locations import PARQUET, STREAM, FileLocation


class Catalog:
    """Lists a corpus into a database on disk.

    Args:
        hold_out: See `SplitPolicy`.
        reject: Called with each input that is left out.
    """

    def __init__(
        self,
        selections: Sequence[Selection],
        options: IngestOptions,
        hold_out: float | None,
        reject: Callable[[Reject], None],
        format_version: int,
    ) -> None:
        if options.split_by and not options.splits and hold_out is None:
            raise OptionError(
                f"split_by is {options.split_by!r}, but there are no splits to assign. Give "
                "splits too, as in --splits train=8,eval=2."
            )
        self._options, self._hold_out, self._reject = options, hold_out, reject
        self._pattern = NamePattern(options.name_pattern) if options.name_pattern else None
        self._columns = cell_values.Columns(has_lists=format_version > 1)
        self._db = scratch.database(
            "CREATE TABLE clips (id TEXT UNIQUE, own TEXT, fixed INT, key TEXT, labelled INT,"
            " sequence TEXT, shuffled INT, offset INT, start REAL, clip BLOB)"
        )
        self.notes = Warnings()
        self.count = self.source_bytes = 0
        self._last_place: FileLocation | None = None
        found = []
        for selection in selections:
            with contextlib.closing(Inventory(selection)) as inventory:
                phrase, inputs = scan(inventory, options, self.notes)
                found.append(phrase)
                self._has_captures = inventory.has_unnamed_captures
                for count, item in enumerate(inputs):
                    self._add(item, selection)
                    if count % 1000 == 0:
                        progress.report("Listing", count)
        self.found = "; ".join(dict.fromkeys(found))
        self._sources = self._columns.features()
        self.features = {name: feature for name, (_, feature) in self._sources.items()}
        for name in self._columns.nearly_numeric():
            self.notes.add("mixed-column", "Kept as text, as some values are not numbers", name)
        self._check_split_by()

    def close(self) -> None:
        self._db.close()

    def clips(self) -> Iterator[Reference]:
        """Yields the clips by split, shuffled, with those of one recording together.

        Shuffling references here is what spares a shuffle of audio later. What can only be read
        forward comes in its stored order.
        """
        self._db.create_function("assign", 3, self._assigner(), deterministic=True)
        labelled = {
            own for (own,) in self._db.execute("SELECT DISTINCT own FROM clips WHERE labelled")
        }
        used, has_events = set(), events.are_in(self.features)
        for split, own, key, has_label, blob in self._db.execute(
            "SELECT assign(own, fixed, key) AS split, own, key, labelled, clip FROM clips ORDER BY"
            " sequence, CASE WHEN sequence = '' THEN split END, shuffled, offset, start, id"
        ):
            id_, source, place, features, start, end = marshal.loads(blob)
            if labelled and not has_label:
                # A test split often has no labels at all, and is still wanted.
                if own in labelled or own is None:
                    reason = "it has no label, unlike the clips beside it. Label it, or remove it."
                    self._reject(Reject(source, "unlabelled", reason))
                    continue
                self.notes.add("no-label", "Kept with an empty label, like their whole split", id_)
            if key is None:
                reason = f"it has no {self._options.split_by} to choose a split by. Give it one."
                self._reject(Reject(source, "no-split-key", reason))
                continue
            features = cell_values.convert(features, self._sources)
            if has_events and (problem := events.problem(features)):
                self._reject(Reject(source, "events", problem))
                continue
            if features.get("text") == "":
                self.notes.add("no-text", "Kept with empty text, having no transcript", id_)
            used.add(split)
            yield Reference(id_, source, FileLocation(*place), features, split, start, end)
        for name in self._options.splits or ():
            if name not in used:
                self.notes.add("empty-split", "Left out, as no clip fell into them", name)

    def _add(self, item: Reference | Reject, selection: Selection) -> None:
        source = selection.prefix + item.source
        if isinstance(item, Reject):
            self._reject(item._replace(source=source))
            return
        if item.place.size < 0:
            self._reject(Reject(source, "missing", "it is a broken link. Mend or remove it."))
            return
        features = item.features
        if self._has_captures or names.suffix(source) in CAPTURE_SUFFIXES:
            features = features | {"ssrc": "", "loss": math.nan}
        if self._pattern:
            named = self._pattern.match(source)
            if named is None:
                reason = (
                    f"its name does not fit {self._pattern.text}. Rename it, or mend the pattern."
                )
                self._reject(Reject(source, "name-pattern", reason))
                return
            features = features | named
        own = selection.split or cell_values.as_text(features.get("split")) or item.split
        if own and (own := splits.folder_name(own)) is None:
            self._reject(Reject(source, "split", "its split has no letters or digits. Rename it."))
            return
        features = {_feature_name(k): v for k, v in features.items() if k != "split"}
        id_ = source if item.id == item.source else item.id
        by = self._options.split_by
        # The key is the name within the selection, which a new span's folder does not change.
        key = cell_values.as_text(
            (features | {"id": id_, "source": item.source}).get(by or "source")
        )
        place = item.place
        is_sequential = place.kind in (STREAM, PARQUET)
        added = self._db.execute(
            "INSERT OR IGNORE INTO clips VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                id_,
                own,
                selection.split is not None,
                key or None,
                bool(cell_values.as_text(features.get("label"))),
                ascii(place.path) if is_sequential else "",
                0 if is_sequential else splits.stable_hash(source, b"order"),
                place.offset,
                item.start,
                marshal.dumps((id_, source, tuple(place), features, item.start, item.end)),
            ),
        )
        if added.rowcount:
            self._columns.see(features)
            self.count += 1
            self.source_bytes += place.size * (place != self._last_place)
            self._last_place = place
        else:
            reason = f"an earlier clip has the id {id_!r} too. Give each clip an id of its own."
            self._reject(Reject(source, "repeated-id", reason))

    def _check_split_by(self) -> None:
        by = self._options.split_by
        if by and self.count and by not in (*self.features, "id", "source"):
            raise CorpusError(
                f"split_by is {by!r}, but the corpus has no such feature. Choose from "
                f"{', '.join([*self.features, 'source'])}, or name one with name_pattern."
            )

    def _assigner(self) -> Callable[[str | None, bool, str | None], str]:
        own_splits = [own for (own,) in self._db.execute("SELECT DISTINCT own FROM clips") if own]
        policy = splits.SplitPolicy(own_splits, self._options.splits, self._hold_out)
        whole = {own: policy.whole(own) for own in (*own_splits, splits.TRAIN)}
        for own in sorted(own_splits):
            if self._options.splits and not whole[own]:
                self.notes.add("resplit", "The corpus's own splits were assigned anew", own)
        return lambda own, fixed, key: (
            (own if fixed else whole[own or splits.TRAIN]) or policy.by_key(key or "")
        )


def _feature_name(column: str) -> str:
    """Keeps a corpus's column apart from the features that we add."""
    if column in CLIP_FEATURES or column == AUDIO:
        return "corpus_" + column
    return column + "_" if column.endswith((*COMPANIONS, ENCODING)) else column
