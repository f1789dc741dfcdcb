"""Resolves AudioExampleGen's span, and the fingerprint that decides whether it is cached."""

import hashlib
import json
import os
import re
import tempfile
from typing import Any

from tfx_audio.common.version import __version__
from tfx_audio.components.plumbing.private_api import driver, example_gen_pb2, utils
from tfx_audio.components.plumbing.request import Request, parsed
from tfx_audio.ingestion.plan import planned
from tfx_audio.storage import files


class Driver(driver.FileBasedDriver):
    """The stock driver, with a fingerprint that knows names, options and the format version.

    The stock one sums sizes and times, so it misses a clip that moves to another label. Both of
    the stock driver's entry points, InteractiveContext's included, come through this method.
    """

    def resolve_exec_properties(
        self, exec_properties: dict[str, Any], pipeline_info: Any, component_info: Any
    ) -> dict[str, Any]:
        splits = parsed(exec_properties, "input_config", example_gen_pb2.Input()).splits
        has_span = any(any(utils.verify_split_pattern_specs(split)) for split in splits)
        if has_span or exec_properties.get("range_config"):
            base = exec_properties["input_base"]
            with tempfile.TemporaryDirectory() as folder:
                # The stock search takes the base for a glob and a regular expression.
                if re.search(r"[*?[\]^$|{}]", base) and not files.is_remote(base):
                    os.symlink(files.absolute(base), os.path.join(folder, "base"))
                    exec_properties["input_base"] = os.path.join(folder, "base")
                super().resolve_exec_properties(exec_properties, pipeline_info, component_info)
            exec_properties["input_base"] = base
        else:
            exec_properties.update({utils.SPAN_PROPERTY_NAME: 0, utils.VERSION_PROPERTY_NAME: None})
        exec_properties[utils.FINGERPRINT_PROPERTY_NAME] = _fingerprint(Request.of(exec_properties))
        return exec_properties


def _fingerprint(request: Request) -> str:
    if dataset := request.dataset():
        # The description holds a checksum of each index, and an index one of each record.
        digest = hashlib.sha256(
            json.dumps(dataset.description, default=files.plain).encode()
        ).hexdigest()
        return f"tfx_audio {__version__} {digest}"
    with planned(request.selections, request.options, request.hold_out) as plan:
        return f"tfx_audio {__version__} {plan.fingerprint}"
