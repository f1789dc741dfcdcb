"""A model's scores as lines for the terminal."""

from collections.abc import Iterator

from tfx_audio.common.checks import counted
from tfx_audio.inference.scores import Scores


def lines(scores: Scores, noun: str, against: str = "") -> Iterator[str]:
    """`noun` is what a record is called, and `against` ends the first line."""
    yield f"{scores.title} {scores.shown(scores.value)} on {counted(scores.records, noun)}{against}"
    for column in scores.slices:
        if len(weakest := scores.weakest(column)[:3]) > 1:
            listed = ", ".join(
                f"{name} {scores.shown(found[scores.metric])}" for name, found in weakest
            )
            yield f"  weakest by {column}: {listed}"
    yield from (f"  warning: {warning}" for warning in scores.warnings)
