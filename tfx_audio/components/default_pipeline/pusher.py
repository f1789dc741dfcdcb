"""A Pusher whose model appears whole or not at all. The stock one copies it file by file."""

import os
import re
import shutil
from typing import Any

from google.protobuf import json_format
from tfx import v1 as tfx

from tfx_audio.components.plumbing.private_api import executor_spec, pusher_executor

_STAGING = ".pushing"
_FIRST_COPIED = {"assets", "assets.extra", "variables", "fingerprint.pb"}


def remove_partial_models(folder: str) -> None:
    """Removes what a killed push left, ours or the stock one, which copies the graph last."""
    if not os.path.isdir(folder):
        return
    shutil.rmtree(_staging(folder), ignore_errors=True)
    for version in os.scandir(folder):
        # The Pusher names a version by its time, in seconds.
        is_version = re.fullmatch(r"\d{10}", version.name) and version.is_dir(follow_symlinks=False)
        if is_version and set(os.listdir(version)) <= _FIRST_COPIED:
            shutil.rmtree(version)


def _staging(folder: str) -> str:
    """Returns a place that no server watches, on the folder's own disk."""
    real = os.path.realpath(folder)
    return os.path.join(real if os.path.ismount(real) else os.path.dirname(real), _STAGING)


class Executor(pusher_executor.Executor):
    def Do(  # noqa: N802
        self,
        input_dict: dict[str, Any],
        output_dict: dict[str, Any],
        exec_properties: dict[str, Any],
    ) -> None:
        asked = json_format.Parse(exec_properties["push_destination"], tfx.proto.PushDestination())
        folder = asked.filesystem.base_directory
        os.makedirs(folder, exist_ok=True)
        staging = asked.filesystem.base_directory = _staging(folder)
        staged = {"push_destination": json_format.MessageToJson(asked)}
        super().Do(input_dict, output_dict, exec_properties | staged)
        (pushed,) = output_dict["pushed_model"]
        if version := pushed.get_string_custom_property("pushed_version"):
            os.rename(os.path.join(staging, version), os.path.join(folder, version))
            os.rmdir(staging)
            pushed.set_string_custom_property("pushed_destination", os.path.join(folder, version))


class AtomicPusher(tfx.components.Pusher):
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)
