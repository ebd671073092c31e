"""Infinities and huge values in `hloreduce.stats`, against exact arithmetic."""

import decimal
import math

import numpy as np
import pytest

from hloreduce import stats
from hloreduce.runtime.direct import calls, kernels
from hloreduce.stats import overflow

pytestmark = pytest.mark.cpu

nan, inf = np.nan, np.inf
KINDS = ["sum", "mean", "var", "std"]
HUGE = np.array([1e308, 1.5e308, -1.7e308, -1.1e308, nan, 3, 5e-324, 1.5e-323, 5e-324, 2e154, 1, 2, 1e200, 4])


def exact(kind, values, alpha=0, ddof=0):
    """In decimals, whose exponents have room to spare."""
    with decimal.localcontext(prec=400):
        decay = 1 - decimal.Decimal(alpha)
        pairs = [(decay**age, decimal.Decimal(x)) for age, x in enumerate(values[::-1]) if not math.isnan(x)]
        weight, total = sum(w for w, _ in pairs), sum(w * x for w, x in pairs)
        if kind in ("sum", "mean"):
            return float(total if kind == "sum" else total / weight)
        if len(pairs) <= ddof:
            return nan
        freedom = weight - ddof * sum(w * w for w, _ in pairs) / weight
        variance = sum(w * (x - total / weight) ** 2 for w, x in pairs) / freedom
        return float(variance if kind == "var" else variance.sqrt())


def agree(found, expected):
    np.testing.assert_allclose(found, expected, 1e-12, 1e-300)


@pytest.mark.parametrize("kind", KINDS)
def test_a_window_or_a_group_whose_result_fits_gives_it(kind):
    windows = [HUGE[max(stop - 3, 0) : stop] for stop in range(1, len(HUGE) + 1)]
    agree(getattr(stats, f"move_{kind}")(HUGE, 3, 1), [exact(kind, each) for each in windows])
    labels = np.array([0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4])
    expected = [exact(kind, HUGE[labels == label], ddof=1) for label in range(5)]
    agree(getattr(stats, f"group_nan{kind}")(HUGE, labels), expected)


def test_an_overflow_changes_no_other_result():
    x = np.ma.array([1e308, 1e308, 5e-324, 1.5e-323, inf, 7, 1], mask=[0, 0, 0, 0, 0, 0, 1])
    np.testing.assert_array_equal(stats.move_mean(x, 2), [nan, 1e308, 5e307, 1e-323, inf, inf, nan])
    np.testing.assert_array_equal(stats.group_nanmean(x, [0, 0, 1, 1, 3, 4, 4]), [1e308, 1e-323, nan, inf, 7])


def test_an_overflow_on_any_thread_is_seen():
    for place in range(1000, 400_000, 50_000):
        x = np.ones(400_000)
        x[place : place + 2] = 1e308
        assert stats.move_mean(x, 2)[place + 1] == 1e308


def test_an_overflow_is_seen_where_no_kernel_can_run(monkeypatch, request):
    monkeypatch.setattr(kernels, "obstacle", lambda _: "this is a test")
    monkeypatch.setattr(kernels, "_warn_once", lambda _: None)
    calls._prepared.cache_clear(), request.addfinalizer(calls._prepared.cache_clear)
    assert stats.move_mean([1e308, 1e308], 2)[1] == 1e308


def test_an_earlier_overflow_costs_no_second_look(monkeypatch):
    x, looks = np.arange(5.0), []
    monkeypatch.setattr(overflow, "_largest", lambda x: looks.append(x) or 0)
    stats.move_exp_nanmean(x, alpha=0.5)
    assert float(x[4]) * 1e308 == inf
    stats.move_exp_nanmean(x, alpha=0.5)
    assert not looks


@pytest.mark.parametrize("kind", KINDS)
def test_a_huge_value_fades_with_its_weight(kind):
    huge = [1.7e308, 1.6e308] if kind in ("sum", "mean") else [1e200, -1e250]
    x = np.concatenate([huge, np.arange(900.0) % 7])
    found, stops = getattr(stats, f"move_exp_nan{kind}")(x, alpha=0.75), [1, 2, 3, 10, 400, 800, 902]
    agree([found[stop - 1] for stop in stops], [exact(kind, x[:stop], 0.75, ddof=1) for stop in stops])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [inf, -inf, 1.7e308])
def test_a_value_with_no_weight_is_gone(kind, value):
    function, later = getattr(stats, f"move_exp_nan{kind}"), [1.0, 2, 4]
    expected = [exact(kind, later[:stop], 0.5, ddof=1) for stop in (1, 2, 3)]
    agree(function([3, value, *later], alpha=[0.5, 0.5, 1, 0.5, 0.5])[-3:], expected)
    agree(function([3, value, nan, nan, *later], alpha=[0.5, 0.5, 1, *[0.5] * 4])[-3:], expected)
    agree(function([3, value, *[nan] * 3000, *later], alpha=[0.5] * 3005)[-3:], expected)
    agree(function([3, 1e200, *[nan] * 3000, *later], alpha=0.5)[-3:], expected)
