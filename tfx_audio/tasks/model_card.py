"""What a pushed model says of itself, for callers that must prepare its input."""

import dataclasses

from tfx_audio.data.framing import Framing
from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

_NAME = "assets.extra/tfx_audio.json"


@dataclasses.dataclass(frozen=True)
class ModelCard:
    """What `assets.extra/tfx_audio.json` holds.

    Attributes:
        sample_rate: The rate that the model takes, in Hz.
        task: The name of its task.
        labels: In the order of the probabilities. For transcripts, the characters after the blank.
        records: The dtype of each feature that the model reads from a record.
        thresholds: For tags and events, the least score that counts for each label.
        framing: If the model gives a result for each frame, which samples those stand for.
        grams, gram_weight: For transcripts, the counts of runs of characters in training, and how
            much they weigh beside the frames.
        task_file: The file that defined the task, if it is not one of ours.

    Examples:
        >>> tasks.ModelCard(16_000, ["no", "yes"], {}).task
        'classify'
    """

    sample_rate: int
    labels: list[str]
    records: dict[str, str]
    task: str = "classify"
    thresholds: list[float] = dataclasses.field(default_factory=list)
    framing: Framing | None = None
    task_file: str = ""
    gram_weight: float = 0.0
    grams: dict[str, int] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, storage: Storage, model: str) -> "ModelCard | None":
        """Returns the card in a SavedModel's folder, or None if it has none."""
        return storage.read_json(files.join(model, _NAME), cls)

    def write(self, storage: Storage, model: str) -> None:
        """Puts the card in a SavedModel's folder."""
        storage.write_json(files.join(model, _NAME), self)
