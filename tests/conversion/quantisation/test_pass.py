from dataclasses import replace

import numpy as np
import pytest

from darknet2trt.backends.cpu import CpuNetwork
from darknet2trt.backends.onnx import to_onnx
from darknet2trt.checks.verification.measures import distance
from darknet2trt.conversion.quantisation.calibrate import calibrate
from darknet2trt.conversion.quantisation.ranges import measure_sites
from darknet2trt.engines.prepare import Recipe, Target, prepare
from darknet2trt.graph import ops
from darknet2trt.graph.passes.basic import fold_affine
from darknet2trt.graph.passes.quantise import (
    LEVELS,
    clamp_after_upsampling,
    copies,
    find_sites,
    quantise,
    round_before_copies,
    round_before_leaky,
)
from darknet2trt.graph.passes.routes import pool_before_joining
from tests.helpers import network, random_input

CONV = "[conv] filters=8 size=3 pad=1 activation=leaky "


def measured(model, **lowering):
    graph, x = fold_affine(model.lower(**lowering)), random_input(model, 8)
    return graph, measure_sites(graph, find_sites(graph), lambda: x), x


def error(graph, roundings, x):
    actual, expected = (
        list(CpuNetwork(g)(x).values())[-1] for g in (quantise(graph, roundings), graph)
    )
    return distance(actual, expected)


def count(graph, kind):
    return sum(isinstance(value.op, kind) for value in graph.values)


@pytest.mark.parametrize(
    "layers",
    [
        CONV * 2,
        CONV + "[conv] filters=8 groups=2 size=3 stride=2 activation=mish",
        CONV + "[conv] filters=16 groups=8 size=3 activation=relu6",
        CONV + "[conv] filters=8 groups=8 size=1 [conv] filters=8 groups=8 size=3",
        CONV + CONV + "[shortcut] from=-2 activation=leaky" + " " + CONV,
    ],
)
def test_rounding_changes_the_output_a_little(layers):
    assert 1e-4 < error(*measured(network(layers))) < 0.03


def test_kernels_are_whole_steps_that_fp16_holds():
    model = network(CONV)
    model.weights[0]["kernel"][:3] *= np.array([0, 1e-6, 1e3], "f4")[:, None, None, None]
    graph, roundings, _ = measured(model)
    (conv,) = (x.op for x in quantise(graph, roundings).values if isinstance(x.op, ops.Conv))
    steps = conv.kernel_steps
    assert (steps > 0).all() and (steps.astype(np.float16) == steps).all()
    whole = conv.kernel / steps[:, None, None, None]
    np.testing.assert_allclose(whole, np.rint(whole), atol=1e-4)
    assert np.abs(whole).max() == pytest.approx(LEVELS)


@pytest.mark.parametrize(("activation", "products"), [("leaky", 0), ("linear", 0), ("swish", 1)])
def test_gains_save_the_quiet_channels_of_a_depthwise_convolution(activation, products):
    model = network(
        f"[conv] filters=8 size=1 activation={activation} "
        "[conv] filters=8 groups=8 size=3 activation=linear"
    )
    for array in model.weights[0].values():
        array[1:] /= 60
    model.weights[1]["kernel"][1:] *= 60
    graph, roundings, x = measured(model)
    rounding = roundings["1_convolutional"]
    plain = replace(rounding, gains=(), means=np.divide(rounding.means, rounding.gains))
    with_gains, without = (error(graph, {"1_convolutional": r}, x) for r in (rounding, plain))
    assert with_gains < without / 3
    assert count(quantise(graph, roundings), ops.Binary) == products


def test_gains_do_not_show_in_any_layers_output():
    model = network(CONV + "[conv] filters=8 groups=8 size=3")
    graph, roundings, x = measured(model, every_layer=True)
    actual, expected = (CpuNetwork(g)(x) for g in (quantise(graph, roundings), graph))
    assert all(distance(actual[name], expected[name]) < 0.03 for name in expected)


def test_the_bias_undoes_the_mean_error_of_the_kernel():
    model = network("[conv] filters=1 size=1 activation=linear", channels=64)
    model.weights[0]["kernel"][:] = 0.49 / LEVELS  # All but the first round to zero.
    model.weights[0]["kernel"][0, 0] = 1
    graph, roundings, x = measured(model)
    blind = {name: replace(r, means=(0,) * 64) for name, r in roundings.items()}
    assert error(graph, roundings, x) < error(graph, blind, x) / 5


SUM = "[shortcut] from=-2 activation=linear"


def test_a_residual_sum_rounds_only_its_skip_and_shares_that_with_the_convolution():
    graph, roundings, _ = measured(network(f"{CONV} {CONV.replace('leaky', 'linear')} {SUM}"))
    result = quantise(graph, roundings)
    branch, skip = result.outputs["output"].inputs
    assert isinstance(branch.op, ops.Conv) and isinstance(skip.op, ops.ThroughInt8)
    assert branch.inputs == (skip,) and count(result, ops.ThroughInt8) == 2


def test_a_branch_that_ends_in_an_activation_is_rounded_too():
    graph, roundings, _ = measured(network(CONV * 2 + SUM))
    branch, skip = quantise(graph, roundings).outputs["output"].inputs
    steps = (roundings[x].step for x in ("2_shortcut#branch", "2_shortcut"))
    assert [branch.op.step, skip.op.step] == pytest.approx(list(steps), rel=1e-3)
    assert branch.inputs[0].op.name == "leaky" and branch.op.step != skip.op.step


def test_a_calibration_without_the_branch_rounds_only_the_skip():
    """Those of the release f045dd6 have no such site."""
    graph, roundings, _ = measured(network(CONV * 2 + SUM))
    del roundings["2_shortcut#branch"]
    result = quantise(graph, roundings)
    branch, skip = result.outputs["output"].inputs
    assert isinstance(branch.op, ops.Activation) and isinstance(skip.op, ops.ThroughInt8)
    assert branch.inputs[0].inputs == (skip,) and count(result, ops.ThroughInt8) == 2


@pytest.mark.parametrize(("assembled", "rounded"), [(False, [True, True]), (True, [False, True])])
def test_only_onnx_rounds_the_branch(assembled, rounded):
    model = network(CONV * 3 + SUM)
    pictures = list(np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8))
    recipe = Recipe(precision="int8", calibration=calibrate(model, pictures, lambda *_: None))
    graph = prepare(model, recipe, Target(assembled=assembled)).graph
    (total,) = (value for value in graph.values if isinstance(value.op, ops.Binary))
    assert [isinstance(x.op, ops.ThroughInt8) for x in total.inputs] == rounded


def test_both_sides_of_a_route_and_a_pool_have_one_step():
    _, roundings, _ = measured(network(CONV * 2 + "[route] layers=0,1 [maxpool] size=2 " + CONV))
    first, before, after = (rounding.step for rounding in roundings.values())
    assert first != before == after


def test_a_layer_that_needs_fp32_is_not_rounded():
    graph, roundings, _ = measured(network(CONV * 2))
    result = quantise(replace(graph, fp32_layers=frozenset({"1_convolutional"})), roundings)
    rounded = [x.layer for x in result.values if isinstance(x.op, ops.ThroughInt8)]
    assert rounded == ["0_convolutional"]


BLOCK = (
    f"{CONV * 2} [route] layers=-1 groups=2 group_id=1 {CONV} [route] layers=1,3 [maxpool] size=2 "
    f"stride=2 {CONV * 2} [shortcut] from=-2 activation=linear {CONV}"
)


def test_copies_read_rounded_inputs_and_no_value_changes():
    graph, roundings, x = measured(network(BLOCK))
    before = quantise(graph, roundings)
    after = round_before_copies(before)
    moves = [value for value in after.values if copies(value.op)]
    assert len(moves) == 3
    assert all(isinstance(x.op, ops.ThroughInt8) for value in moves for x in value.inputs)
    # A convolution can write INT8 only if one rounding is all that reads it.
    results = [value for value in after.values if isinstance(value.op, ops.Activation)]
    assert all(len(after.users[value]) <= 1 for value in results)
    np.testing.assert_array_equal(CpuNetwork(after)(x)["output"], CpuNetwork(before)(x)["output"])


def test_a_maximum_follows_an_upsampling_and_no_value_changes():
    graph, roundings, x = measured(network(f"{CONV} [upsample] stride=2 [route] layers=1,1 {CONV}"))
    clipping = {name: replace(r, step=r.step / 30) for name, r in roundings.items()}
    before = quantise(graph, clipping | {"0_convolutional": roundings["0_convolutional"]})
    after = clamp_after_upsampling(round_before_copies(before))
    (resize,) = (value for value in after.values if isinstance(value.op, ops.ResizeNearest))
    assert isinstance(resize.inputs[0].op, ops.Activation)
    assert after.only_user(resize).op.kind == "max"
    np.testing.assert_array_equal(CpuNetwork(after)(x)["output"], CpuNetwork(before)(x)["output"])


def test_a_copy_that_a_kept_convolution_reads_stays_exact():
    graph, roundings, x = measured(
        network(f"{CONV} [maxpool] size=2 {CONV} [route] layers=1 {CONV} [route] layers=2,4")
    )
    before = quantise(graph, {"2_convolutional": roundings["2_convolutional"]})
    after = round_before_copies(before)
    assert count(after, ops.ThroughInt8) == 1
    np.testing.assert_array_equal(CpuNetwork(after)(x)["output"], CpuNetwork(before)(x)["output"])


def test_pools_move_before_a_join_and_no_value_changes():
    graph, _, x = measured(network(BLOCK))
    after = pool_before_joining(graph)
    (join,) = (value for value in after.values if isinstance(value.op, ops.Concat))
    assert all(isinstance(x.op, ops.Pool) and after.only_user(x) for x in join.inputs)
    np.testing.assert_array_equal(CpuNetwork(after)(x)["output"], CpuNetwork(graph)(x)["output"])


def test_only_the_pictures_convolution_is_rounded_before_its_leaky():
    graph, roundings, x = measured(network(CONV * 3))
    before = quantise(graph, roundings)
    after = round_before_leaky(before)
    convs = [value for value in after.values if isinstance(value.op, ops.Conv)]
    readers = [type(after.only_user(conv).op) for conv in convs]
    assert readers == [ops.ThroughInt8, ops.Activation, ops.Activation]
    assert 0 < distance(CpuNetwork(after)(x)["output"], CpuNetwork(before)(x)["output"]) < 0.01


def test_onnx_rounds_in_fp32_for_tensorrt_8_and_keeps_the_rest_in_fp16():
    model = network(BLOCK)
    pictures = list(np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8))
    calibration = replace(
        calibrate(model, pictures, lambda stage, done: None),
        sites={name: x for name, x in measured(model)[1].items() if name != "0_convolutional"},
    )
    recipe = Recipe(precision="int8", calibration=calibration)
    graph = prepare(model, recipe).graph
    convs = [value.dtype for value in graph.values if isinstance(value.op, ops.Conv)]
    assert convs == ["float16"] + ["float32"] * 5 and count(graph, ops.Cast) == 2
    assert to_onnx(graph).opset_import[0].version == 17
    assembled = prepare(model, recipe, Target(assembled=True)).graph
    assert {x.dtype for x in assembled.values if isinstance(x.op, ops.Conv)} == {"float16"}
