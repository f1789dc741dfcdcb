"""Finds a task by its name, in a user's file, or from what records hold."""

import os
import runpy
from collections.abc import Container
from typing import Any

from tfx_audio.common.errors import OptionError
from tfx_audio.tasks.classify import Classify
from tfx_audio.tasks.detect import Detect
from tfx_audio.tasks.tag import Tag
from tfx_audio.tasks.task import Task
from tfx_audio.tasks.transcribe import Transcribe

# In the order that one is chosen, if records would do for several.
TASKS: dict[str, Task] = {task.name: task for task in (Detect(), Classify(), Tag(), Transcribe())}


def resolve(given: Any) -> Task:
    """Takes a task, the name of one of ours, or a Python file that defines one."""
    if isinstance(given, Task):
        return given
    if given in TASKS:
        return type(TASKS[given])()
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        raise OptionError(
            f"task is {given!r}; choose from {', '.join(sorted(TASKS))}, or give a Python file "
            "that defines a task."
        )
    path = os.path.abspath(given)
    names = runpy.run_path(path)
    found = [
        value
        for value in names.values()
        if isinstance(value, type) and issubclass(value, Task)
        if value.__module__ == names["__name__"]
    ]
    if len(found) != 1:
        raise OptionError(
            f"{given} defines {len(found)} tasks. Define one subclass of tfx_audio.tasks.Task."
        )
    task = found[0]()
    task.file = path
    return task


def fitting(features: Container[str]) -> list[Task]:
    """Returns our tasks whose target is among the features, the likeliest first."""
    return [task for task in TASKS.values() if task.target in features]
