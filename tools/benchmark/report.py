"""Markdown, made from saved results.

The results are a JSON object. `machine` describes the run; `cases[suite][case]` has the case's `row`, its sizes and,
under `engines`, each engine's `seconds` in every run or its `failure`; `tables[suite]` is a finished `Table`.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from tools.benchmark.cases import IMAGES
from tools.benchmark.engines import ENGINES

Results = dict[str, Any]
Record = dict[str, Any]
#: A header, then the rows.
Table = list[list[str]]

BEST = "Best peer"
PEERS = [name for name in ENGINES if name not in ("limit", "hloreduce")]


def seconds(record: Record, engine: str) -> float | None:
    if engine == BEST:
        return min(filter(None, (seconds(record, peer) for peer in PEERS)), default=None)
    measured = record["engines"].get(engine, {})
    return None if "failure" in measured or not measured else statistics.median(measured["seconds"])


def ratios(records: Iterable[Record], over: str, under: str = "limit") -> list[float]:
    """One engine's time over another's, for the cases that both ran."""
    pairs = ((seconds(record, over), seconds(record, under)) for record in records)
    return [a / b for a, b in pairs if a and b]


def _mean(values: Sequence[float]) -> str:
    return f"{statistics.geometric_mean(values):.2f}" if values else ""


def _worst(values: Sequence[float]) -> str:
    return f"{max(values):.2f}" if values else ""


def title(engine: str) -> str:
    return ENGINES[engine].title if engine in ENGINES else engine


def engines_of(records: Iterable[Record]) -> list[str]:
    present = {engine for record in records for engine in record["engines"] if seconds(record, engine)}
    return [name for name in ENGINES if name in present - {"limit"}] + [BEST] * (len(present & {*PEERS}) > 1)


def _rows(records: Sequence[Record]) -> dict[str, list[Record]]:
    return {row: [r for r in records if r["row"] == row] for row in dict.fromkeys(r["row"] for r in records)}


def _markdown(table: Table) -> str:
    header, *rows = table
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _summary(records: Sequence[Record]) -> Table:
    columns = engines_of(records)
    rows = {**_rows(records), "**All**": records}
    table = [["Time over limit", "Cases", *map(title, columns)]]
    table += [[row, str(len(group)), *(_mean(ratios(group, e)) for e in columns)] for row, group in rows.items()]
    return [*table, ["Worst case", "", *(_worst(ratios(records, engine)) for engine in columns)]]


def _groups(records: Sequence[Record]) -> Table:
    table = [["hloreduce's speed", "Over the best peer", "Worst case", "Over `jax.jit`", "Worst case"]]
    for row, group in _rows(records).items():
        gains = [ratios(group, peer, "hloreduce") for peer in (BEST, "jax")]
        if any(gains):
            table.append([row, *(cell for each in gains for cell in (_mean(each), f"{min(each):.2f}" if each else ""))])
    return table


def _figures(records: Sequence[Record]) -> Table:
    exponential = [r for r in records if r["kind"] == "logsumexp"]
    others = [r for r in records if r["kind"] != "logsumexp"]
    basic = [r for r in records if r["row"] in ("f32 sum", "f32 max", "f32 argmax")]
    ours = [(r["engines"].get("hloreduce", {}), r["input_bytes"]) for r in records]
    compiles = [1e3 * each for measured, _ in ours for each in measured.get("kernel_seconds", ())]
    memory = [m["extra_bytes"] / max(0.05 * nbytes, 1e6) for m, nbytes in ours if "extra_bytes" in m]
    rows = {
        "Time over limit, worst case but logsumexp": _worst(ratios(others, "hloreduce")),
        "Speed-up over the best peer of each case": _mean(ratios(records, BEST, "hloreduce")),
        "Time over the best peer's, worst case": _worst(ratios(records, "hloreduce", BEST)),
        "Speed-up over the best peer, logsumexp": _mean(ratios(exponential, BEST, "hloreduce")),
        "Speed-up over `jax.jit`": _mean(ratios(records, "jax", "hloreduce")),
        f"Speed-up over `jax.jit`, f32 sum, max and argmax on {'x'.join(map(str, IMAGES))}": _mean(
            ratios(basic, "jax", "hloreduce")
        ),
        "Compiling one kernel, median (ms)": f"{statistics.median(compiles):.0f}" if compiles else "",
        "Compiling one kernel, worst (ms)": f"{max(compiles):.0f}" if compiles else "",
        "Extra memory over the greater of 5% of the input and 1 MB, worst case": _worst(memory),
    }
    return [["hloreduce", "Figure"], *([name, figure] for name, figure in rows.items() if figure)]


def _details(cases: dict[str, Record]) -> Table:
    columns = engines_of(cases.values())
    table = [["Case", "Limit (ms)", "Limit (GB/s)", *map(title, columns), "Compile (ms)", "Extra memory (MB)"]]
    for name, record in cases.items():
        limit, ours = seconds(record, "limit"), record["engines"].get("hloreduce", {})
        row = [name, *([f"{1e3 * limit:.3f}", f"{record['bytes'] / limit / 1e9:.0f}"] if limit else ["", ""])]
        row += [_mean(ratios([record], engine)) for engine in columns]
        row.append(" + ".join(f"{1e3 * each:.0f}" for each in ours.get("kernel_seconds", ())))
        table.append([*row, f"{ours['extra_bytes'] / 1e6:.1f}" if "extra_bytes" in ours else ""])
    return table


def failures(results: Results) -> list[tuple[str, str, str]]:
    """The engine, the case and what went wrong, for every case that an engine should have run and did not."""
    return [
        (engine, name, measured["failure"])
        for cases in results["cases"].values()
        for name, record in cases.items()
        for engine, measured in record["engines"].items()
        if measured.get("failure", "unsupported") != "unsupported"
    ]


def markdown(results: Results, *, details: bool) -> str:
    parts = ["\n".join(f"- {name}: {value}" for name, value in results["machine"].items())]
    for suite, cases in results["cases"].items():
        records = list(cases.values())
        tables = [_details(cases)] * details + [
            _summary(records),
            (_groups if suite in ("family", "shapes", "sparse", "sorts") else _figures)(records),
        ]
        parts += [f"## {suite}", *(_markdown(table) for table in tables if len(table) > 1)]
    for suite, table in results["tables"].items():
        parts += [f"## {suite}", _markdown(table)]
    if failed := failures(results):
        parts += ["## Not timed", "\n".join(f"- {title(engine)}, {name}: {why}" for engine, name, why in failed)]
    return "\n\n".join(parts)
