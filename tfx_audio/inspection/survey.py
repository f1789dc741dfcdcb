"""What a dataset holds and what is wrong with it, from its records' features alone."""

import contextlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from tfx_audio.common import progress
from tfx_audio.inspection.source import Source
from tfx_audio.records.summary import Summary
from tfx_audio.storage import scratch

SILENT_FRACTION, CLIPPED_FRACTION = 0.95, 0.001
CLIPS_PER_LABEL, MOST_LABELS_SHOWN = 3, 16

_TEXTS, _LISTS = ("id", "speaker", "codec", "digest"), ("labels", "event_labels")
_NUMBERS = ("source_sample_rate", "rms", "silent_fraction", "clipped_fraction")
_MOST_VALUES, _MOST_IDS, _BINS = 10_000, 100, 24
_IN_TWO_SPLITS = (
    "SELECT {0} FROM clips WHERE {0} != '' GROUP BY {0} HAVING count(DISTINCT split) > 1"
)
# Each is a kind, a message, and the condition on a clip with the order to name them in.
_WARNINGS = (
    (
        "leak",
        "The same audio is in two splits",
        f"digest IN ({_IN_TWO_SPLITS.format('digest')})",
        "digest",
    ),
    (
        "speaker-leak",
        "Their speaker is in more than one split ({splits}); see --split-by speaker",
        f"speaker IN ({_IN_TWO_SPLITS.format('speaker')})",
        "speaker",
    ),
    (
        "duplicate",
        "The same audio is in a split twice",
        "(split, digest) IN (SELECT split, digest FROM clips WHERE digest != '' GROUP BY 1, 2 "
        "HAVING count(*) > 1)",
        "digest",
    ),
    (
        "silence",
        "Silent or nearly so",
        f"silent_fraction >= {SILENT_FRACTION}",
        "silent_fraction DESC",
    ),
    ("clipping", "Clipped", f"clipped_fraction > {CLIPPED_FRACTION}", "clipped_fraction DESC"),
)


class Survey(contextlib.AbstractContextManager["Survey"]):
    """Lists every record into a database on disk, and asks it questions."""

    def __init__(self, source: Source) -> None:
        self.source = source
        columns = ("split", "number", "seconds", *_TEXTS, *_NUMBERS)
        self._db = scratch.database(f"CREATE TABLE clips ({', '.join(columns)})")
        self._db.execute("CREATE TABLE labels (split, number, id, label)")
        for split in source.splits:
            self._db.executemany(
                f"INSERT INTO clips VALUES ({', '.join('?' * len(columns))})", self._listed(split)
            )

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def to_json(self) -> dict[str, Any]:
        dataset = self.source.dataset
        summary = (
            Summary.of(dataset) if dataset else Summary(self.source.root, {}, 0, {}, "", {}, [])
        )
        query = (
            "SELECT count(*), total(seconds), count(DISTINCT nullif(speaker, '')) FROM clips "
            "WHERE split = ?"
        )
        splits = {}
        for split in self.source.splits:
            records, seconds, speakers = self._db.execute(query, [split]).fetchone()
            counted = {"records": records, "seconds": seconds} | summary.splits.get(split, {})
            (distinct,) = self._db.execute(
                "SELECT count(DISTINCT label) FROM labels WHERE split = ?", [split]
            ).fetchone()
            labels = {"labels": self._counts("label", split), "distinct_labels": distinct}
            splits[split] = counted | {"speakers": speakers} | labels
        warnings = [*self._warnings(), *self._missing_labels()]
        kinds = {warning["kind"] for warning in warnings}
        return summary.to_dict() | {
            "splits": splits,
            "labels": self._counts("label"),
            "speakers": self._counts("speaker"),
            "source_sample_rates": self._counts("source_sample_rate"),
            "codecs": self._counts("codec"),
            "durations": self._spread("seconds", "seconds > 0"),
            "loudness_db": self._spread("rms", "rms IS NOT NULL", in_decibels=True),
            "warnings": warnings + [w for w in summary.warnings if w["kind"] not in kinds],
        }

    def chosen(self) -> dict[str, dict[int, str]]:
        """Picks a few clips of the commonest labels: for each split, their numbers and labels."""
        picked: dict[str, dict[int, str]] = {}
        for label in list(self._counts("label"))[:MOST_LABELS_SHOWN] or [""]:
            query = "SELECT split, number FROM " + (
                "labels WHERE label = ?" if label else "clips WHERE '' = ?"
            )
            count = CLIPS_PER_LABEL * (1 if label else 3)
            rows = self._db.execute(query, [label])
            unused = ((split, n) for split, n in rows if n not in picked.get(split, ()))
            for split, number in itertools.islice(unused, count):
                picked.setdefault(split, {})[number] = label
        return picked

    def _listed(self, split: str) -> Iterator[tuple[Any, ...]]:
        for number, (row, seconds) in enumerate(self.source.heads(split)):
            if number % 1000 == 0:
                progress.report(f"Reading {split}", number)
            texts = [
                str(row.get(name, f"{split}[{number}]" if name == "id" else "")) for name in _TEXTS
            ]
            numbers = [
                v if isinstance(v := row.get(name), int | float) else None for name in _NUMBERS
            ]
            lists = (row[name] for name in _LISTS if isinstance(row.get(name), list))
            labels = {str(row.get("label", "")), *(str(item) for found in lists for item in found)}
            self._db.executemany(
                "INSERT INTO labels VALUES (?, ?, ?, ?)",
                [(split, number, texts[0], label) for label in labels - {""}],
            )
            yield split, number, seconds, *texts, *numbers

    def _counts(self, column: str, split: str | None = None) -> dict[str, int]:
        query = (
            f"SELECT {column}, count(*) FROM {'labels' if column == 'label' else 'clips'} WHERE "
            f"{column} != '' AND split = coalesce(?, split) GROUP BY 1 ORDER BY 2 DESC, 1 "
            f"LIMIT {_MOST_VALUES}"
        )
        return {str(value): count for value, count in self._db.execute(query, [split])}

    def _spread(
        self, column: str, where: str, *, in_decibels: bool = False
    ) -> dict[str, Any] | None:
        self._db.create_function(
            "shown", 1, (lambda v: 20 * math.log10(max(v, 1e-5))) if in_decibels else float
        )
        values = f"(SELECT shown({column}) AS v FROM clips WHERE {where})"
        count, least, most = self._db.execute(
            f"SELECT count(*), min(v), max(v) FROM {values}"
        ).fetchone()
        if not count:
            return None
        (median,) = self._db.execute(
            f"SELECT v FROM {values} ORDER BY v LIMIT 1 OFFSET ?", [count // 2]
        ).fetchone()
        histogram = [0] * (_BINS if most > least else 1)
        query = f"SELECT CAST((v - ?) * ? AS INT), count(*) FROM {values} GROUP BY 1"
        for bin_, found in self._db.execute(query, (least, _BINS / ((most - least) or 1))):
            histogram[min(bin_, len(histogram) - 1)] += found
        return {"min": least, "median": median, "max": most, "histogram": histogram}

    def _warnings(self) -> Iterator[dict[str, Any]]:
        for kind, message, condition, order in _WARNINGS:
            query = (
                f"SELECT id, count(*) OVER () FROM clips WHERE {condition} ORDER BY {order}, id "
                f"LIMIT {_MOST_IDS}"
            )
            if found := self._db.execute(query).fetchall():
                if "{splits}" in message:
                    query = f"SELECT DISTINCT split FROM clips WHERE {condition} ORDER BY 1"
                    splits = ", ".join(name for (name,) in self._db.execute(query))
                    message = message.format(splits=splits)
                yield {
                    "kind": kind,
                    "message": message,
                    "count": found[0][1],
                    "ids": [id_ for id_, _ in found],
                }

    def _missing_labels(self) -> Iterator[dict[str, Any]]:
        query = (
            "SELECT label, min(id), count(*) OVER () FROM labels GROUP BY label"
            f" HAVING NOT max(split = ?) ORDER BY label LIMIT {_MOST_IDS}"
        )
        for split in self.source.splits:
            if self._counts("label", split) and (
                found := self._db.execute(query, [split]).fetchall()
            ):
                labels = [label for label, _, _ in found]
                message = (
                    f"Split {split} has no clip labelled "
                    f"{', '.join(labels[:5])}{', ...' * (len(labels) > 5)}; other splits have"
                )
                yield {
                    "kind": "missing-label",
                    "message": message,
                    "count": found[0][2],
                    "ids": [id_ for _, id_, _ in found],
                    "split": split,
                    "labels": labels,
                }
