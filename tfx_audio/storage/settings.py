"""How to reach remote storage, from Beam's flags and the environment."""

import os
from collections.abc import Sequence

Settings = tuple[tuple[str, str], ...]

SCHEMES = ("s3", "gs", "azfs", "hdfs")

_SECRETS = ("s3_access_key_id", "s3_secret_access_key", "s3_session_token",
            "azure_connection_string")  # fmt: skip
_VALUES = (*_SECRETS, "s3_endpoint_url", "s3_region_name", "s3_api_version", "s3_verify",
           "blob_service_endpoint", "azure_managed_identity_client_id", "hdfs_host", "hdfs_port",
           "hdfs_user")  # fmt: skip
_SWITCHES = ("s3_disable_ssl", "no_auth", "hdfs_full_urls")
# Read by the launcher, so that workers on other machines reach the same server.
_VARIABLES = {
    "AWS_ENDPOINT_URL": "s3_endpoint_url",
    "AWS_ENDPOINT_URL_S3": "s3_endpoint_url",
    "STORAGE_EMULATOR_HOST": "gcs_endpoint_url",
}


def flag_value(beam_args: Sequence[str], name: str) -> str | None:
    value = None
    for position, arg in enumerate(beam_args):
        flag, equals, given = arg.partition("=")
        if flag == f"--{name}":
            value = given if equals else "".join(beam_args[position + 1 : position + 2])
    return value


def read_settings(beam_args: Sequence[str]) -> Settings:
    found = {name: value for key, name in _VARIABLES.items() if (value := os.environ.get(key))}
    found |= {name: value for name in _VALUES if (value := flag_value(beam_args, name))}
    found |= {name: "yes" for name in _SWITCHES if f"--{name}" in beam_args}
    return tuple(sorted(found.items()))


def split_secrets(beam_args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the flags that may be recorded, and those that hold credentials."""
    flags = [f"--{name}" for name in _SECRETS]
    parts: tuple[list[str], list[str]] = [], []
    for previous, arg in zip(["", *beam_args], beam_args, strict=False):
        parts[previous in flags or arg.partition("=")[0] in flags].append(arg)
    return parts
