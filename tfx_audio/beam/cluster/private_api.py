"""Every use that the cluster runners make of a private part of Beam."""

import collections
import dataclasses
import threading
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from apache_beam.internal import pickler
from apache_beam.metrics import monitoring_infos
from apache_beam.portability import common_urns
from apache_beam.portability.api import beam_fn_api_pb2 as api
from apache_beam.runners.portability.fn_api_runner import fn_runner, worker_handlers

Inputs = dict[str, list[bytes]]
_BUNDLE = "bundle"
_SIDE_INPUT = "_side_input"


@dataclasses.dataclass(frozen=True)
class Stage:
    """Steps that Beam has fused, in a form that any process can run.

    Attributes:
        descriptor: The steps, serialized.
        side_inputs: Their encoded values, by serialized state key.
        outputs: The names of the steps that give something back.
        pickle_library: What the steps' functions were pickled with.
    """

    descriptor: bytes
    side_inputs: dict[bytes, list[bytes]]
    outputs: list[str]
    pickle_library: str


@dataclasses.dataclass(frozen=True)
class Outputs:
    """A bundle's encoded elements, each with the step that gave it, and its serialized metrics."""

    elements: list[tuple[str, bytes]]
    response: bytes


def given_flags(options: Any) -> list[str]:
    """Returns PipelineOptions as the flags that make them, whether Beam knows those or not."""
    named = {
        name: v for name, v in options._all_options.items() if isinstance(v, str | int | float)
    }
    flags = [*(options._flags or ())]
    missing = [name for name in named if not any(f.startswith(f"--{name}") for f in flags)]
    return flags + [
        f"--{name}" + ("" if named[name] is True else f"={named[name]}")
        for name in missing
        if named[name] is not False
    ]


class StageRunner(fn_runner.FnApiRunner):
    """Beam's runner, which plans the stages and runs the small ones, and hands the others over."""

    def is_handed_over(self, labels: Iterable[str]) -> bool:
        raise NotImplementedError

    def most_bundles(self) -> int:
        raise NotImplementedError

    def run_bundles(self, stage: Stage, bundles: list[Inputs]) -> list[Outputs]:
        raise NotImplementedError

    def _get_bundle_manager(self, context: Any) -> Any:
        local, steps = super()._get_bundle_manager(context), context.stage.transforms
        # This is how a stock component reads files.
        splittable = common_urns.sdf_components.PROCESS_SIZED_ELEMENTS_AND_RESTRICTIONS.urn
        is_large = any(step.spec.urn == splittable for step in steps) or self.is_handed_over(
            step.unique_name for step in steps
        )
        if not is_large or context.stage.is_stateful():
            return local

        def process_bundle(inputs: Mapping[str, Any], buffers: Any, *_: Any, **__: Any) -> Any:
            bundles = _partitioned(inputs, self.most_bundles())
            metrics: list[Any] = []
            for outputs in self.run_bundles(_stage_of(context, list(buffers)), bundles):
                for step, data in outputs.elements:
                    context.get_buffer(buffers[step], step).append(data)
                metrics += api.ProcessBundleResponse.FromString(outputs.response).monitoring_infos
            merged = api.ProcessBundleResponse(
                monitoring_infos=monitoring_infos.consolidate(metrics)
            )
            return api.InstructionResponse(process_bundle=merged), []

        local.process_bundle = process_bundle
        return local


def _partitioned(inputs: Mapping[str, Any], most: int) -> list[Inputs]:
    bundles: dict[int, Inputs] = collections.defaultdict(lambda: {name: [] for name in inputs})
    for name, buffer in inputs.items():
        for number, part in enumerate(buffer.partition(most)):
            if any(part):
                bundles[number][name] = list(part)
    return list(bundles.values())


def _stage_of(context: Any, outputs: list[str]) -> Stage:
    descriptor, side_inputs = context.process_bundle_descriptor, {}
    for key, values in context.execution_context.state_servicer._state.items():
        parsed = api.StateKey.FromString(key)
        kind = parsed.WhichOneof("type")
        if (
            kind.endswith(_SIDE_INPUT)
            and getattr(parsed, kind).transform_id in descriptor.transforms
        ):
            side_inputs[key] = list(values)
    library = pickler.desired_pickle_lib.__name__.rpartition(".")[2].removesuffix("_pickler")
    return Stage(descriptor.SerializeToString(), side_inputs, outputs, library)


def run_bundle(stage: Stage, inputs: Inputs, is_cancelled: Callable[[], bool]) -> Outputs:
    """Runs a bundle in this thread. Once it is cancelled, it takes no further element."""
    if not pickler.desired_pickle_lib.__name__.endswith(f".{stage.pickle_library}_pickler"):
        pickler.set_library(stage.pickle_library)
    descriptor = api.ProcessBundleDescriptor.FromString(stage.descriptor)
    state = worker_handlers.StateServicer()
    state._state.update(stage.side_inputs)
    known = types.SimpleNamespace(_process_bundle_descriptors={descriptor.id: descriptor})
    worker = worker_handlers.EmbeddedWorkerHandler(None, state, None, known)
    for name, chunks in inputs.items():
        stream = worker.data_conn.output_stream(_BUNDLE, name)
        stream.write(b"".join(chunks))
        stream.close()
    ended, stopped = threading.Event(), threading.Event()

    def stop_when_cancelled() -> None:
        request = api.ProcessBundleSplitRequest(instruction_id=_BUNDLE)
        for name in inputs:
            request.desired_splits[name].estimated_input_elements = 2**40
        while not ended.wait(0.5):
            if is_cancelled():
                stopped.set()
                worker.push(api.InstructionRequest(process_bundle_split=request))

    threading.Thread(target=stop_when_cancelled, daemon=True).start()
    try:
        request = api.ProcessBundleRequest(process_bundle_descriptor_id=descriptor.id)
        pushed = worker.push(api.InstructionRequest(instruction_id=_BUNDLE, process_bundle=request))
        response = pushed.get().process_bundle
        if stopped.is_set() or response.residual_roots or response.requires_finalization:
            raise RuntimeError("The bundle was cancelled, or a step of it is meant for streaming.")
        given = worker.data_conn.input_elements(_BUNDLE, stage.outputs)
        return Outputs([(e.transform_id, e.data) for e in given], response.SerializeToString())
    finally:
        ended.set()
        worker.close()
