#!/usr/bin/env python3
"""Draws the speed-up of every layer in a table that compare.py wrote. Needs Matplotlib."""

import argparse
import csv
import statistics
from pathlib import Path

from matplotlib import pyplot

FAMILIES = {
    "large": "Large filters",
    "thin": "First layers, narrow groups",
    "depthwise": "Depthwise",
    "exact": "Full-precision f32 and f64",
    "wgrad": "Weight gradients",
    "dgrad": "Data gradients",
    "latency": "Batch 1",
    "dense": "Dense",
    "pointwise": "1x1",
}
LAYOUTS = {"nchw": ("#d9730d", -0.14), "nhwc": ("#1f6fb2", 0.14)}  # colour, and place in the row
TICKS = (1, 2, 4, 8, 16, 32)


def read_results(path: Path, sizes: str) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row.get("sizes") == sizes]
    return [row for row in rows if row["family"] in FAMILIES and row["speedup"] != "-"]


def draw(rows: list[dict[str, str]], path: Path) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ptxgen"})
    figure, axes = pyplot.subplots(figsize=(8, 3.8), layout="constrained")
    families = [family for family in FAMILIES if any(row["family"] == family for row in rows)]
    for layout, (colour, shift) in LAYOUTS.items():
        own = [row for row in rows if row["layout"] == layout]
        places = [families.index(row["family"]) + shift for row in own]
        speedups = [float(row["speedup"]) for row in own]
        axes.scatter(speedups, places, s=18, color=colour, alpha=0.7, label=layout.upper())
    means = [
        statistics.geometric_mean(float(row["speedup"]) for row in rows if row["family"] == family)
        for family in families
    ]
    axes.scatter(means, range(len(means)), s=260, color="black", marker="|", label="Geometric mean")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.set_xticks(TICKS, [f"{tick}x" for tick in TICKS])
    axes.set_yticks(range(len(families)), [FAMILIES[family] for family in families])
    axes.invert_yaxis()
    axes.set_xlabel(f"Speed-up over the fastest route through PyTorch, on an {rows[0]['card']}")
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS.tsv")
    parser.add_argument("chart", type=Path, metavar="CHART.svg")
    parser.add_argument("--sizes", choices=("runtime", "specialized", "tuned"), default="runtime")
    arguments = parser.parse_args()
    rows = read_results(arguments.results, arguments.sizes)
    if not rows:
        parser.error(f"{arguments.results} has no speed-ups of {arguments.sizes} plans")
    draw(rows, arguments.chart)


if __name__ == "__main__":
    main()
