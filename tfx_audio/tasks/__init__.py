"""What a model learns: a file for each task, and the card that describes a model."""

from tfx_audio.tasks.classify import Classify
from tfx_audio.tasks.task import Task

DEFAULT_TASK: Task = Classify()
TASKS = {task.name: task for task in [DEFAULT_TASK]}
