"""A chart of saved results: a line for each engine or suite, with a dot for each case."""

from __future__ import annotations

import statistics
from pathlib import Path

from tools.benchmark import report

#: The suites of whole jobs, and what the chart calls them.
JOBS = {"applications": "Full of reductions", "everyday": "Everyday", "loops": "Small loops"}


def draw(results: report.Results, path: Path) -> None:
    """Of the first suite of cases, or else of the whole jobs."""
    hardware = results["machine"]["Hardware"]
    if results["cases"]:
        records = next(iter(results["cases"].values())).values()
        series = {report.title(engine): report.ratios(records, engine) for engine in report.engines_of(records)}
        caption, label = f"{len(records)} reductions on {hardware}", "Time over the memory limit; lower is better."
    else:
        series = {name: _gains(results["tables"][suite]) for suite, name in JOBS.items() if suite in results["tables"]}
        caption, label = f"Whole JAX programs on {hardware}", "Speed over jax.jit; higher is better."
    _plot({name: values for name, values in series.items() if values}, caption, label, path)


def _gains(table: report.Table) -> list[float]:
    """Only the row of a job that ran has times."""
    header, *rows = table
    return [float(row[header.index("Speed-up")]) for row in rows if row[1]]


def _plot(series: dict[str, list[float]], caption: str, label: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    means = {name: statistics.geometric_mean(values) for name, values in series.items()}
    order = sorted(series, key=means.__getitem__)
    figure = Figure(figsize=(8, 1.2 + 0.45 * len(order)), layout="constrained")
    axes = figure.subplots()
    for line, name in enumerate(order):
        values, is_ours = series[name], name == "hloreduce" or name in JOBS.values()
        heights = [line + 0.5 * (i / len(values) - 0.5) for i in range(len(values))]
        axes.scatter(values, heights, s=12, alpha=0.7, linewidths=0, c="#c2410c" if is_ours else "#64748b")
        axes.vlines(means[name], line - 0.35, line + 0.35, colors="black")
    axes.axvline(1, color="#94a3b8", linestyle="--", linewidth=1, zorder=0)
    axes.set_yticks(range(len(order)), [f"{name}  {means[name]:.2f}" for name in order])
    axes.set(xscale="log", xlabel=f"{label} Dots: cases. Bars: geometric means.")
    axes.set_title(caption, fontsize=10)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
