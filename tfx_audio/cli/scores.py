"""A model's scores as lines for the terminal."""

from collections.abc import Iterator

from tfx_audio.inference.scores import Scores

_LABELS_SHOWN = 12


def details(scores: Scores) -> Iterator[str]:
    """Yields the lines that go under `Scores.line`."""
    for column in scores.slices:
        ranked = [(name, found[scores.metric]) for name, found in scores.weakest(column)]
        if len({value for _, value in ranked}) > 1:
            listed = ", ".join(f"{name} {scores.shown(value)}" for name, value in ranked[:3])
            yield f"  weakest by {column}: {listed}"
    if unscored := scores.unscored:
        more = f" and {len(unscored) - _LABELS_SHOWN:,} more" * (len(unscored) > _LABELS_SHOWN)
        yield f"  unscored, with no clip here: {', '.join(unscored[:_LABELS_SHOWN])}{more}"
    yield from (f"  warning: {warning}" for warning in scores.warnings)
