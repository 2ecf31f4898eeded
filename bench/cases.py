"""Reads tables of convolutions and resizes, and picks rows by the values in their columns."""

import csv
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

Row = dict[str, str]
Dims = tuple[int, ...]

ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "tf32": 4, "f64": 8}
LAYOUTS = ("nchw", "nhwc")
MODES = ("nearest", "linear", "cubic")
PASSES = ("fwd", "dgrad", "wgrad")
PAD_MODES = ("zeros", "reflect", "replicate", "circular")
CONVOLUTION_COLUMNS, RESIZE_COLUMNS = {"c", "in", "k", "filter"}, {"c", "in", "mode", "out"}
DEFAULTS = {
    "family": "all",
    "name": "",
    "pass": "fwd",
    "dtype": "f32",
    "layout": "nchw",
    "n": "1",
    "stride": "1",
    "pad_lo": "0",
    "pad_hi": "0",
    "pad_mode": "zeros",
    "dilation": "1",
    "groups": "1",
}


@dataclass(frozen=True)
class Case(ABC):
    """A layer. Shapes are those of its forward pass, and run N, C, spatial, whatever the layout."""

    family: str
    name: str
    dtype: str
    layout: str
    n: int
    c: int
    size: Dims

    @property
    def x_shape(self) -> Dims:
        return (self.n, self.c, *self.size)

    @property
    @abstractmethod
    def y_shape(self) -> Dims: ...

    @property
    def w_shape(self) -> Dims:
        return (0, 0)

    @property
    def buffer_shapes(self) -> tuple[Dims, Dims, Dims]:
        """Of the two tensors that a plan reads, and of the one that it writes."""
        return self.x_shape, self.w_shape, self.y_shape

    @property
    def least_bytes(self) -> int:
        elements = sum(map(math.prod, (self.x_shape, self.w_shape, self.y_shape)))
        return elements * ELEMENT_BYTES[self.dtype]

    @property
    def flops(self) -> int:
        return 2 * math.prod(self.y_shape) * math.prod(self.w_shape[1:])

    def __str__(self) -> str:
        return f"{self.family}/{self.name} {self.dtype} {self.layout}"


@dataclass(frozen=True)
class Convolution(Case):
    k: int
    groups: int
    filter: Dims
    stride: Dims
    pad_lo: Dims
    pad_hi: Dims
    dilation: Dims
    pad_mode: str = "zeros"
    direction: str = "fwd"

    @property
    def buffer_shapes(self) -> tuple[Dims, Dims, Dims]:
        x, w, y = self.x_shape, self.w_shape, self.y_shape
        return {"fwd": (x, w, y), "dgrad": (y, w, x), "wgrad": (x, y, w)}[self.direction]

    @property
    def out(self) -> Dims:
        return tuple(
            (size + self.pad_lo[i] + self.pad_hi[i] - self.dilation[i] * (self.filter[i] - 1) - 1)
            // self.stride[i]
            + 1
            for i, size in enumerate(self.size)
        )

    @property
    def w_shape(self) -> Dims:
        return (self.k, self.c // self.groups, *self.filter)

    @property
    def y_shape(self) -> Dims:
        return (self.n, self.k, *self.out)


@dataclass(frozen=True)
class Resize(Case):
    """It has no filter, and its arithmetic does not count towards the floor."""

    mode: str
    out: Dims

    @property
    def y_shape(self) -> Dims:
        return (self.n, self.c, *self.out)


def parse_case(row: Row) -> Case:
    required = RESIZE_COLUMNS if "mode" in row else CONVOLUTION_COLUMNS
    if unknown := row.keys() - {*DEFAULTS, *required, "multiplier"}:
        raise ValueError(f"unknown columns: {', '.join(sorted(unknown))}")
    if missing := required - row.keys():
        raise ValueError(f"missing columns: {', '.join(sorted(missing))}")
    if row["dtype"] not in ELEMENT_BYTES or row["layout"] not in LAYOUTS:
        raise ValueError(f"unknown dtype or layout: {row['dtype']} {row['layout']}")
    if row["pass"] not in PASSES or row["pad_mode"] not in PAD_MODES:
        raise ValueError(f"unknown pass or pad_mode: {row['pass']} {row['pad_mode']}")
    is_plain = row["pad_mode"] == "zeros" and row["pad_lo"] == row["pad_hi"] and "mode" not in row
    if row["pass"] != "fwd" and not is_plain:
        raise ValueError("only convolutions with even zero padding have a peer for their gradients")
    rank = row["in"].count("x") + 1

    def dims(column: str) -> Dims:
        values = tuple(map(int, row[column].split("x")))
        if len(values) not in (1, rank):
            raise ValueError(f"{column} is {row[column]}, but the rank is {rank}")
        return values * (rank // len(values))

    labels = (row["family"], row["name"], row["dtype"], row["layout"])
    common = (*labels, int(row["n"]), int(row["c"]), dims("in"))
    if "mode" in row:
        if row["mode"] not in MODES:
            raise ValueError(f"unknown mode: {row['mode']}")
        return Resize(*common, row["mode"], dims("out"))
    return Convolution(
        *common,
        k=int(row["k"]),
        groups=int(row["groups"]),
        filter=dims("filter"),
        stride=dims("stride"),
        pad_lo=dims("pad_lo"),
        pad_hi=dims("pad_hi"),
        dilation=dims("dilation"),
        pad_mode=row["pad_mode"],
        direction=row["pass"],
    )


def read_table(path: Path) -> dict[str, Row]:
    """Gives each row by where it stands, with the defaults and the derived `multiplier` added."""
    rows = {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter="\t")
        header = next(reader, [])
        for cells in filter(any, reader):
            where = f"{path}, line {reader.line_num}"
            if len(cells) != len(header):
                raise ValueError(f"{where}: {len(cells)} cells, but {len(header)} columns")
            row = rows[where] = DEFAULTS | dict(zip(header, cells, strict=True))
            if row.get("k", "").isdigit() and row["groups"].isdigit() and int(row["groups"]):
                row["multiplier"] = str(int(row["k"]) // int(row["groups"]))
    return rows


class Selection:
    """Conditions of the form COLUMN=VALUE[,VALUE], with spaces between them. All must hold."""

    def __init__(self, text: str) -> None:
        self.text = text
        conditions = (condition.split("=") for condition in text.split())
        self.conditions = [(column, values.split(",")) for column, values in conditions]

    def matches(self, row: Row) -> bool:
        return all(row.get(column) in values for column, values in self.conditions)
