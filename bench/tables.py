#!/usr/bin/env python3
"""Prints the tables of conv_speed.tsv in docs/performance.md from the results of compare.py."""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from cases import Row, Selection, read_table

PLANS = {"runtime": "Default", "specialized": "Specialised", "tuned": "Tuned"}
FAMILIES = {
    "depthwise": "Depthwise",
    "large": "Large filters",
    "dense": "Dense",
    "pointwise": "1x1",
    "thin": "Thin",
    "latency": "Batch 1",
    "exact": "Full precision",
    "dgrad": "Data gradients",
    "wgrad": "Weight gradients",
}
GROUPS = {
    "Depthwise": "family=depthwise",
    "of which 3x3, undilated": "family=depthwise filter=3x3 dilation=1x1",
    "Large filters, 16-bit": "family=large dtype=f16,bf16",
    "Large filters, f32": "family=large dtype=f32",
    "Dense, NHWC": "family=dense layout=nhwc",
    "Dense, NCHW": "family=dense layout=nchw",
    "1x1, NHWC": "family=pointwise layout=nhwc",
    "1x1, NCHW": "family=pointwise layout=nchw",
    "Thin": "family=thin",
    "Batch 1": "family=latency",
    "Full-precision f32 and f64": "family=exact",
    "Data gradients": "family=dgrad",
    "Weight gradients": "family=wgrad",
    "**All convolutions**": "",
}
IDENTITY = ("family", "name", "dtype", "layout")


@dataclass(frozen=True)
class Layer:
    case: Row
    results: dict[str, Row]  # by the keys of PLANS

    def speedup(self, plan: str = "specialized") -> float:
        return float(self.results[plan]["speedup"])

    def loses(self, plan: str) -> bool:
        """Rounding hides a narrow loss in the speed-up, and a short kernel's in the times."""
        result = self.results[plan]
        return self.speedup(plan) < 1 or float(result["time_us"]) > float(result["peer_us"])

    def __getitem__(self, column: str) -> str:
        return self.results["specialized"][column]


def read_layers(cases: Path, results: Path) -> list[Layer]:
    """A layer that failed is missing from the results, and the means must not pass over it."""
    found = {tuple(map(r.get, (*IDENTITY, "sizes"))): r for r in read_table(results).values()}
    layers = []
    for case in read_table(cases).values():
        identity = tuple(case[column] for column in IDENTITY)
        for plan in PLANS:
            result = found.get((*identity, plan), {})
            if "-" in (result.get("speedup", "-"), result.get("time/floor", "-")):
                layer = " ".join(identity)
                raise ValueError(f"{results} lacks a {plan} time, a peer or a floor for {layer}")
        layers.append(Layer(case, {plan: found[(*identity, plan)] for plan in PLANS}))
    return layers


def print_table(
    title: str, labels: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    print(f"### {title}\n")
    print("|", " | ".join([*labels, *figures]), "|")
    print("|" + "---|" * len(labels) + "--:|" * len(figures))
    for row in rows:
        print("|", " | ".join(row), "|")
    print()


def summary_row(title: str, layers: Sequence[Layer]) -> list[str]:
    means = [statistics.geometric_mean(layer.speedup(plan) for layer in layers) for plan in PLANS]
    lowest = min(layer.speedup() for layer in layers)
    over_floor = statistics.geometric_mean(float(layer["time/floor"]) for layer in layers)
    return [title, str(len(layers)), *(f"{value:.2f}" for value in (*means, lowest, over_floor))]


def print_summary(layers: Sequence[Layer]) -> None:
    rows = (
        summary_row(title, [layer for layer in layers if Selection(text).matches(layer.case)])
        for title, text in GROUPS.items()
    )
    print_table("Summary", ["Layers"], ["Cases", *PLANS.values(), "Lowest", "Time / floor"], rows)


def print_losses(layers: Sequence[Layer]) -> None:
    rows = (
        [
            f"{FAMILIES[layer['family']]} `{layer['name']}` {layer['dtype']} {layer['layout']}",
            *(layer.results[plan]["speedup"] for plan in PLANS),
        ]
        for layer in layers
        if any(map(layer.loses, PLANS))
    )
    print_table("Rows on which some plan loses", ["Layer"], list(PLANS.values()), rows)


def print_family(family: str, layers: Sequence[Layer]) -> None:
    rows = (
        [
            *(layer[column] for column in ("name", "dtype", "layout", "engine")),
            *(layer.results[plan]["time_us"] for plan in PLANS),
            *(layer[column] for column in ("peer_us", "speedup", "time/floor")),
        ]
        for layer in layers
        if layer["family"] == family
    )
    figures = [*PLANS.values(), "Peer", "Speed-up", "Time / floor"]
    print_table(FAMILIES[family], ["Layer", "Type", "Layout", "Engine"], figures, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS.tsv", help="of conv_speed.tsv")
    results = parser.parse_args().results
    try:
        layers = read_layers(Path(__file__).with_name("conv_speed.tsv"), results)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print_summary(layers)
    print_losses(layers)
    for family in FAMILIES:
        print_family(family, layers)


if __name__ == "__main__":
    main()
