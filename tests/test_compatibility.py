"""What a release promises: its names, signatures and flags, and the datasets that it stored."""

import dataclasses
import importlib
import inspect

import click
import numpy as np

import tfx_audio
from tests.helpers import ROOT
from tfx_audio import data
from tfx_audio.cli import flags, main
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.records import layout, verify

PACKAGES = ["", ".data", ".features", ".beam", ".preprocessing", ".training", ".components"]
FORMAT_1 = ROOT / "tests/fixtures/format-1"


def signature(function):
    parameters = [
        p.replace(
            annotation=p.empty,
            default=getattr(p.default, "__name__", p.default)
            if inspect.isfunction(p.default)
            else p.default,
        )
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def surface():
    for package in PACKAGES:
        module = importlib.import_module("tfx_audio" + package)
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if not inspect.isclass(value):
                yield full + (signature(value) if callable(value) else "")
                continue
            yield full + (signature(value.__init__) if "__init__" in vars(value) else "")
            for member, item in vars(value).items():
                if member[0].islower() and member != "expand":
                    method = getattr(value, member)
                    yield f"{full}.{member}" + (
                        "" if isinstance(item, property) else signature(method)
                    )
    for name, command in main.commands.commands.items():
        for parameter in command.params:
            spelled = (
                "/".join(parameter.opts)
                if isinstance(parameter, click.Option)
                else parameter.name.upper()
            )
            has_default = isinstance(parameter.default, str | int | float) and parameter.default
            yield f"tfx-audio {name} {spelled}" + (f" = {parameter.default}" if has_default else "")


def test_the_public_surface_is_pinned():
    assert list(surface()) == (ROOT / "tests/public_surface.txt").read_text().splitlines()


def test_options_have_one_name_and_default_everywhere():
    defaults = {field.name: field.default for field in dataclasses.fields(IngestOptions)}
    parameters = list(inspect.signature(tfx_audio.ingest).parameters.values())[2:]
    assert {p.name: p.default for p in parameters} == defaults
    assert set(flags._FLAGS) == set(defaults) - {"beam_args"}


def test_datasets_of_format_1_open_whole():
    ramp = np.arange(-400, 400, dtype=np.int16) * 40
    for name in ("ingested", "gzip"):
        rows = {row["id"]: row for row in tfx_audio.Records(FORMAT_1 / name)}
        assert {id_: row["label"] for id_, row in rows.items()} == {
            "up/a.wav": "up",
            "down/é.flac": "down",
        }
        np.testing.assert_array_equal(rows["up/a.wav"]["audio"] * 32768, ramp)
        np.testing.assert_array_equal(rows["down/é.flac"]["audio"] * 32768, ramp[::-1])
        assert data.first(data.from_records(FORMAT_1 / name, label="label"))[0].shape == (2, 800)
    written = tfx_audio.Records(FORMAT_1 / "written")[1]
    expected = {
        "pcm": ramp[:3],
        "half": np.eye(2, dtype=np.float32),
        "n": 1,
        "x": 0.1,
        "on": True,
        "words": ["é"],
        "raw": b"\xff",
    }
    np.testing.assert_equal(written, expected)
    assert (written["pcm"].dtype, written["half"].dtype) == (np.int16, np.float32)
    for path in FORMAT_1.iterdir():
        assert not list(verify.problems(layout.Dataset.open(path)))
