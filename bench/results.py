"""What a comparison finds, the floor that it is held against, and how both are printed."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from cases import Case

# What a device-to-device copy and a large matrix product sustain on a 132-SM card. The TF32, f32
# and f64 peaks are assumed from the card's ratios.
BYTES_PER_SECOND = {"NVIDIA H100 80GB HBM3": 3.0e12, "NVIDIA H200": 4.3e12}
FLOPS_PER_SECOND = {
    "f16": 798e12,
    "bf16": 798e12,
    "tf32": 399e12,
    "f32": 60e12,
    "f64": 60e12,
}
SHORTEST_KERNEL_US = 2.0

# Each column's format on the screen.
COLUMNS = {
    "family": "<10",
    "name": "<22",
    "dtype": "<5",
    "layout": "<6",
    "sizes": "<11",
    "time_us": ">9",
    "peer_us": ">9",
    "route": "<10",
    "speedup": ">7",
    "floor_us": ">8",
    "time/floor": ">10",
    "engine": "<14",
    "config": "",
}


def floor_us(case: Case, card: str) -> float | None:
    if card not in BYTES_PER_SECOND:
        return None
    memory = case.least_bytes / BYTES_PER_SECOND[card]
    arithmetic = case.flops / FLOPS_PER_SECOND[case.dtype]
    return max(1e6 * memory, 1e6 * arithmetic, SHORTEST_KERNEL_US)


def figure(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from taking the label for a formula."""
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label


@dataclass(frozen=True)
class Result:
    case: Case
    sizes: str
    engine: str
    config: str
    time_us: float
    route: str | None
    peer_us: float | None
    floor_us: float | None

    @property
    def speedup(self) -> float | None:
        return self.peer_us and self.peer_us / self.time_us

    @property
    def over_floor(self) -> float | None:
        return self.floor_us and self.time_us / self.floor_us

    def cells(self) -> list[str]:
        case = self.case
        return [
            *(as_text(case.family), as_text(case.name), case.dtype, case.layout, self.sizes),
            *(figure(self.time_us, 1), figure(self.peer_us, 1), self.route or "-"),
            *(
                figure(self.speedup, 2),
                figure(self.floor_us, 1),
                figure(self.over_floor, 2),
            ),
            *(self.engine, self.config),
        ]


def print_row(cells: Sequence[str]) -> None:
    print(*map(format, cells, COLUMNS.values()), flush=True)


def print_means(title: str, results: Sequence[Result]) -> None:
    """One line for each way of compiling sizes."""
    for sizes in sorted({result.sizes for result in results}):
        chosen = [result for result in results if result.sizes == sizes]
        speedups = [result.speedup for result in chosen if result.speedup]
        ratios = [result.over_floor for result in chosen if result.over_floor]
        mean_speedup = statistics.geometric_mean(speedups) if speedups else None
        mean_ratio = statistics.geometric_mean(ratios) if ratios else None
        print(
            f"{sizes:<11} {len(chosen):>5} {figure(mean_speedup, 2):>7}",
            f"{figure(min(speedups, default=None), 2):>7} {figure(mean_ratio, 2):>10}  {title}",
        )


def print_summary(results: Sequence[Result], groups: dict[str, set[Case]]) -> None:
    print("\nGeometric means, and the lowest speed-up")
    print(f"{'sizes':<11} {'cases':>5} {'speedup':>7} {'lowest':>7} {'time/floor':>10}  rows")
    for family in dict.fromkeys(result.case.family for result in results):
        members = [result for result in results if result.case.family == family]
        print_means(family, members)
        for layout in sorted({result.case.layout for result in members}):
            print_means(f"  {family} {layout}", [r for r in members if r.case.layout == layout])
    for title, cases in groups.items():
        print_means(title, [result for result in results if result.case in cases])
