"""`hloreduce.reduce` on masked arrays, against `numpy.ma`."""

import jax
import numpy as np
import pytest

import hloreduce
from hloreduce import reduce, stats

X = np.ma.array([[5.0, 900, 7, 1], [1, 2, 3, 4], [np.nan, -2, 6, 6]], mask=[[0, 1, 0, 0], [1, 1, 1, 1], [1, 0, 0, 0]])


@pytest.mark.parametrize("kind", ["sum", "var", "min", "median"])
def test_masked_elements_do_not_count(kind, backend):
    found, expected = reduce(X, kind, 1, backend=backend), getattr(np.ma, kind)(X, 1)
    assert found.mask.tolist() == [False, True, False]
    np.testing.assert_allclose(found.compressed(), expected.compressed(), 1e-14)


def test_a_masked_element_wins_no_tie(backend):
    x = np.ma.array(np.uint8([[9, 0, 0], [1, 2, 3]]), mask=[[1, 0, 0], [1, 1, 1]])
    values, indices = reduce(x, "max", 1, indices=True, keepdims=True, backend=backend)
    assert (values.tolist(), indices.tolist()) == ([[0], [None]], [[1], [None]])
    assert np.isnan(reduce(np.ma.array([1, np.nan], mask=[1, 0]), "max", nan="omit", backend=backend))


def test_the_mask_joins_where(backend):
    assert reduce(X, "max", 1, where=np.arange(4) != 2, initial=0, backend=backend).tolist() == [5, None, 6]


def test_other_masked_arrays():
    assert reduce(X[1], "mean") is reduce(np.ma.masked, "sum") is np.ma.masked
    assert reduce(X.T[::-1], "quantile", 0, q=[0, 1]).tolist() == [[1, None, -2], [7, None, 6]]
    assert reduce(X, "median", where=X.data > 5) == 6 and reduce(X, "sum", exact=True) == 23
    assert reduce(np.ma.array([1 + 1j, 9, 1 + 2j], mask=[0, 1, 0]), "max") == 1 + 2j
    assert reduce(np.ma.array([[1, 2]]), "sum", 1).mask.tolist() == [False]


def test_a_tracer_could_not_keep_the_mask():
    with pytest.raises(hloreduce.Error, match="would lose its mask"):
        jax.jit(lambda alpha: reduce(X, "sum", alpha=alpha))(2.0)


class Variable:
    """It converts to a masked array, as a variable of a NetCDF file does."""

    def __array__(self, dtype=None, copy=None):
        return X


@pytest.mark.parametrize(
    "x",
    [
        list(X),
        tuple(X),
        [[row] for row in X],
        [*map(list, X)],
        [X[0], X[1], [np.ma.masked, -2, 6, 6]],
        Variable(),
    ],
)
def test_lists_and_other_objects_keep_their_masks(x):
    for found in reduce(x, "sum", -1), stats.nansum(x, -1), stats.nancumsum(x, -1).max(-1):
        assert found.ravel().tolist() == [13, None, 10]
    np.testing.assert_array_equal(stats.move_sum(x, 4, 1)[..., -1].ravel(), [13, np.nan, 10])
    with pytest.raises(hloreduce.Error, match="would lose its mask"):
        reduce(X.data, "sum", initial=x)


def test_a_list_may_mix_masked_and_plain_arrays():
    rows = [np.ma.array(np.int8([1, 9]), mask=[0, 1]), np.int8([2, 3])]
    assert reduce(rows, "max", 0).tolist() == [2, 3] and reduce(rows, "max", 0).dtype == np.int8
    assert stats.group_nansum([1, 2, 4], [0, np.ma.array(0, mask=True), 0]).tolist() == [5]
    with pytest.raises(hloreduce.Error, match="cannot read a list"):
        reduce([X[0], X[0, :2]], "sum")
