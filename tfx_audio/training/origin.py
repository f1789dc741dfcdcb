"""Where an artifact came from. These are paths of this pipeline, so no pushed model has them."""

import dataclasses

from tfx_audio.storage import files
from tfx_audio.storage.files import Storage

_NAME = "tfx_audio_origin.json"


@dataclasses.dataclass(frozen=True)
class Origin:
    """The raw `examples` behind transformed ones or a model, and the file of a model's task."""

    examples: str = ""
    task_file: str = ""

    @classmethod
    def read(cls, storage: Storage, artifact: str) -> "Origin":
        return storage.read_json(files.join(files.absolute(artifact), _NAME), cls) or cls()

    def write(self, storage: Storage, artifact: str) -> None:
        storage.write_json(files.join(files.absolute(artifact), _NAME), self)
