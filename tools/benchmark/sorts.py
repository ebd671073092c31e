"""Whole sorts. Each `argsort` is stable, in every library."""

from __future__ import annotations

from tools.benchmark.cases import Input
from tools.benchmark.family import FamilyCase, family_case


def sort_cases() -> list[FamilyCase]:
    """Six common cases in the group `sort`, and in the group `other` more types, shapes and ties."""
    line = Input("f32", (10**6,))
    common = [
        ("sort", line, 0),
        ("argsort", line, 0),
        ("argsort", Input("i32", (10**6,), below=10_000), 0),
        ("sort", Input("f32", (4096, 256)), 1),
        ("sort", Input("f32", (100, 10_000)), 0),
        ("argsort", Input("f32", (32_768, 32)), 1),
    ]
    other = [
        ("sort", Input("f32", (30_011,)), 0),
        ("sort", Input("f32", (700_001,), step=1 / 4), 0),
        ("sort", Input("i16", (1_500_000,)), 0),
        ("sort", Input("i32", (777, 1300)), 1),
        ("sort", Input("f32", (150_000, 5)), 1),
        ("sort", Input("f32", (9000, 150)), 0),
        ("argsort", Input("f32", (30, 300, 70)), 1),
        ("argsort", Input("ui8", (500, 2100)), 1),
    ]
    groups = {"sort": common, "other": other}
    return [family_case(row, kind, x, axis=axis) for row, each in groups.items() for kind, x, axis in each]
