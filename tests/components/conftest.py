import pytest
from tfx import v1 as tfx
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext

from tfx_audio.components import AudioExampleGen, AudioStatisticsGen


class Context(InteractiveContext):
    def run(self, component, **options):
        """Runs a component outside a notebook, and returns its output channels."""
        InteractiveContext.run.__wrapped__(self, component, **options)
        return component.outputs


@pytest.fixture(scope="session")
def context(tmp_path_factory):
    return Context(pipeline_root=str(tmp_path_factory.mktemp("pipeline")))


@pytest.fixture(scope="session")
def examples(context, sounds):
    example_gen = AudioExampleGen(
        sounds, name_pattern="{speaker}_{}", split_by="source", shard_bytes="256KiB"
    )
    return context.run(example_gen)["examples"]


@pytest.fixture(scope="session")
def statistics(context, examples):
    return context.run(AudioStatisticsGen(examples, workers=1))["statistics"]


@pytest.fixture(scope="session")
def schema(context, statistics):
    return context.run(tfx.components.SchemaGen(statistics))["schema"]
