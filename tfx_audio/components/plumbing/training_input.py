"""What `run` asks of its examples, beyond what any ExampleGen does."""

from collections.abc import Container, Mapping

from tfx_audio.common.errors import CorpusError
from tfx_audio.corpora.split_names import EVAL, TRAIN
from tfx_audio.tasks import Classify, Task, named


def check_trainable(
    source: str, counts: Mapping[str, int], features: Container[str], task: Task | None
) -> None:
    """Raises if the records cannot be trained on. With no task, any built-in one may fit."""
    if TRAIN not in counts or EVAL not in counts:
        shown = ", ".join(f"{name}: {count}" for name, count in counts.items())
        raise CorpusError(
            f"{source} needs clips to train on and clips to evaluate on, but its splits are "
            f"{shown}. Add clips or speakers, set the shares with --splits train=8,eval=2, or name "
            "some with --hold-out."
        )
    if task and task.target not in features:
        raise CorpusError(f"{source} has no {task.target}, which {task.name} learns. {task.advice}")
    if not (task or named.fitting(features)):
        raise CorpusError(
            f"{source} has no labels. {Classify.advice} Or give each clip a transcript."
        )
