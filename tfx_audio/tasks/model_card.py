"""What a pushed model says of itself, for callers that must prepare its input."""

import dataclasses

from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

_NAME = "assets.extra/tfx_audio.json"


@dataclasses.dataclass(frozen=True)
class ModelCard:
    """`records` has the dtype of each feature that the model reads from a record."""

    sample_rate: int
    labels: list[str]
    records: dict[str, str]
    task: str = "classify"

    @classmethod
    def read(cls, storage: Storage, model: str) -> "ModelCard | None":
        return storage.read_json(files.join(model, _NAME), cls)

    def write(self, storage: Storage, model: str) -> None:
        storage.write_json(files.join(model, _NAME), self)
