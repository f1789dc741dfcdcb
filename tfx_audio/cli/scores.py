"""A model's scores as lines for the terminal."""

from collections.abc import Iterator

from tfx_audio.common.checks import counted
from tfx_audio.inference.scores import Scores


def lines(scores: Scores, noun: str, against: str = "") -> Iterator[str]:
    """`noun` is what a record is called, and `against` ends the first line."""
    yield f"{scores.title} {scores.shown(scores.value)} on {counted(scores.records, noun)}{against}"
    for column in scores.slices:
        ranked = [(name, found[scores.metric]) for name, found in scores.weakest(column)]
        if len({value for _, value in ranked}) > 1:
            listed = ", ".join(f"{name} {scores.shown(value)}" for name, value in ranked[:3])
            yield f"  weakest by {column}: {listed}"
    yield from (f"  warning: {warning}" for warning in scores.warnings)
