"""What a writer reports."""

import dataclasses
import html
from typing import Any

from tfx_audio.common.checks import counted, printable
from tfx_audio.records import layout
from tfx_audio.storage import files


@dataclasses.dataclass(frozen=True)
class Summary:
    """What a dataset holds, and what was left out or changed on the way in.

    Attributes:
        path: The dataset's folder.
        splits: For each split, its `records` and `seconds` of audio.
        rejected: How many inputs were left out; rejects.jsonl names each.
        rejected_by_cause: The same, by cause.
        found: What the corpus was taken to be.
        changed: How many recordings were `resampled` and `mixed`, and how many records `clipped`.
        warnings: Each has a `kind`, a `message`, a `count` and the first few `ids`.
    """

    path: str
    splits: dict[str, dict[str, Any]]
    rejected: int
    rejected_by_cause: dict[str, int]
    found: str
    changed: dict[str, int]
    warnings: list[dict[str, Any]]

    @classmethod
    def of(cls, dataset: layout.Dataset) -> "Summary":
        described = dataset.description
        return cls(
            path=dataset.root,
            splits={
                name: {"records": split.records, "seconds": split.seconds}
                for name, split in dataset.splits.items()
            },
            rejected=sum(described.rejected_by_cause.values()),
            rejected_by_cause=described.rejected_by_cause,
            found=described.found,
            changed=described.changed,
            warnings=list(map(dataclasses.asdict, described.warnings)),
        )

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        lines = [self.path + (f" (from {self.found})" if self.found else "")]
        width = max(map(len, self.splits), default=0)
        for name, split in self.splits.items():
            length = f", {format_duration(split['seconds'])}" if split["seconds"] else ""
            lines.append(f"  {name:{width}}  {counted(split['records'], 'record')}{length}")
        if any(self.changed.values()):
            lines.append(f"  {_counts(self.changed)}")
        if self.rejected:
            lines.append(
                f"  {self.rejected:,} rejected ({_counts(self.rejected_by_cause)}): see "
                + files.join(self.path, layout.REJECTS)
            )
        lines += [f"  warning: {format_warning(warning)}" for warning in self.warnings]
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        title, *lines = str(self).split("\n")
        rows = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{split['records']:,}</td>"
            f"<td>{format_duration(split['seconds'])}</td></tr>"
            for name, split in self.splits.items()
        )
        notes = "".join(f"<li>{html.escape(line)}</li>" for line in lines[len(self.splits) :])
        return (
            f"<p>{html.escape(title)}</p><table><tr><th>split</th><th>records</th><th>audio</th>"
            f"</tr>{rows}</table><ul>{notes}</ul>"
        )


def format_duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"


def format_warning(warning: dict[str, Any], most: int = 5) -> str:
    shown = warning["ids"][:most]
    more = warning["count"] - len(shown)
    return f"{warning['message']}: {', '.join(shown)}" + (f" and {more:,} more" if more > 0 else "")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
