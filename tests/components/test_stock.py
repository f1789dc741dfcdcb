"""Fails when a new TFX changes a private part that tfx_audio.components.stock leans on."""

import inspect

import pytest
from tfx import v1 as tfx

from tfx_audio import components
from tfx_audio.components import stock


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (stock.statistics_executor, {"tfxio_utils", "get_split_tfxio", "_make_beam_pipeline"}),
        (stock.evaluator_executor, {"tfxio_utils", "get_tfxio_factory_from_artifact"}),
        (stock.transform_executor, {"TransformProcessor", "Transform", "_make_beam_pipeline"}),
    ],
)
def test_the_stock_executors_use_the_names_that_we_rebind(module, names):
    code = module.Executor.Do.__code__
    assert names <= set(code.co_names)
    assert not code.co_freevars


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (stock.transform_executor.TransformProcessor._CreateTFXIO, ["self", "dataset", "schema"]),
        (stock.tf_example_record.TFExampleBeamRecord._ProjectImpl, ["self", "tensor_names"]),
        (
            stock.impl_helper.get_traced_transform_fn,
            ["preprocessing_fn", "input_signature", "tf_graph_context"],
        ),
        (
            stock.graph_context.TFGraphContext,
            ["module_to_export", "temp_dir", "evaluated_replacements"],
        ),
        (stock.impl_helper.make_tensor_to_arrow_converter, ["schema"]),
    ],
)
def test_private_functions_keep_their_arguments(function, start):
    assert list(inspect.signature(function).parameters)[: len(start)] == start


@pytest.mark.parametrize("name", ["StatisticsGen", "Transform"])
def test_our_components_take_the_stock_arguments(name):
    theirs = list(inspect.signature(getattr(tfx.components, name).__init__).parameters.values())
    ours = list(inspect.signature(getattr(components, "Audio" + name).__init__).parameters.values())
    assert [(p.name, p.default) for p in ours[: len(theirs)]] == [
        (p.name, p.default) for p in theirs
    ]


def test_added_parameters_do_not_leak_into_the_stock_spec(examples):
    assert (
        components.AudioStatisticsGen(examples, memory="2MiB").exec_properties["memory"] == 2 << 20
    )
    assert "memory" not in tfx.components.StatisticsGen(examples).spec.PARAMETERS
