"""What a model learns: a file for each task. Needs TensorFlow, but not TFX."""

from tfx_audio.tasks.classify import Classify
from tfx_audio.tasks.detect import Detect
from tfx_audio.tasks.model_card import ModelCard
from tfx_audio.tasks.tag import Tag
from tfx_audio.tasks.task import Recipe, Task
from tfx_audio.tasks.transcribe import Transcribe

__all__ = ["Classify", "Detect", "ModelCard", "Recipe", "Tag", "Task", "Transcribe"]
