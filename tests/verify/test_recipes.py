import numpy as np
import pytest

from zooport.verify.inputs.recipes import NoInputError, filled, integers


@pytest.mark.parametrize(
    ("dtype", "content"), [("uint8", 255.0), ("int4", (-8, 7)), ("bool", 1.0), ("bfloat16", 1.5)]
)
def test_a_value_is_broadcast_in_the_inputs_type(dtype, content):
    array = filled("x", dtype, (3, 2), content)
    assert array.dtype.name == dtype
    np.testing.assert_array_equal(array.astype(float), np.broadcast_to(content, (3, 2)))


@pytest.mark.parametrize(
    ("dtype", "content"),
    [("uint8", 300.0), ("uint8", -1), ("int32", 0.5), ("int64", np.nan), ("float32", (1, 2, 3))],
)
def test_a_value_that_does_not_fit_is_not_replaced_by_another(dtype, content):
    with pytest.raises(NoInputError, match=rf"'x' does not fit {dtype}\[2\]"):
        filled("x", dtype, (2,), content)


@pytest.mark.parametrize(
    ("dtype", "bounds", "drawn"),
    [
        ("int32", (0.5, 3), {1, 2}),
        ("uint8", (-5, 2), {0, 1}),
        ("int8", (126, np.inf), {126, 127}),
        ("int4", (-100, -6), {-8, -7}),
        ("bool", (0, 9), {False, True}),
    ],
)
def test_integers_stay_within_the_range_and_the_type(dtype, bounds, drawn):
    assert set(integers("x", dtype, (99,), bounds, np.random.default_rng(0)).tolist()) == drawn


@pytest.mark.parametrize("bounds", [(0.2, 0.8), (300, 400)])
def test_a_range_without_a_value_of_the_type_is_refused(bounds):
    with pytest.raises(NoInputError, match="holds no uint8"):
        integers("x", "uint8", (2,), bounds, np.random.default_rng(0))
