#!/usr/bin/env python3
"""Times what the fused epilogue costs: a scale, a bias and a piecewise activation beside the plain
convolution; SiLU and GELU beside PyTorch's in a pass of its own; a residual beside reading it."""

import argparse
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from binding import ACTIVATIONS, BIAS, RESIDUAL, SCALE, TYPES, ConvDesc, Library, Plan
from cases import ELEMENT_BYTES, Case, parse_case, read_table
from measure import DEVICE, OUR_TOLERANCE, card_name, filled
from timing import Timer, count_sets, median_times
from torch.nn import functional

HERE = Path(__file__).resolve().parent
BYTES_PER_US = 3e6
PIECEWISE, SMOOTH = ("relu", "relu6", "leaky_relu", "hardswish"), ("silu", "gelu")


@dataclass(frozen=True)
class Epilogue:
    flags: int = SCALE | BIAS
    activation: str = "none"

    def activate(self, x: torch.Tensor) -> torch.Tensor:
        return x if self.activation == "none" else getattr(functional, self.activation)(x)


PLAIN, AFFINE, WITH_RESIDUAL = Epilogue(0), Epilogue(), Epilogue(SCALE | BIAS | RESIDUAL, "relu")
ACTIVATED = {name: Epilogue(activation=name) for name in PIECEWISE + SMOOTH}
EPILOGUES = (PLAIN, AFFINE, WITH_RESIDUAL, *ACTIVATED.values())


def describe(library: Library, case: Case, sizes: str, epilogue: Epilogue) -> ConvDesc:
    desc = library.describe(case, sizes)
    assert isinstance(desc, ConvDesc)
    desc.flags |= epilogue.flags
    desc.activation, desc.bias_dtype = ACTIVATIONS.index(epilogue.activation), TYPES["f32"]
    return desc


class Layer:
    """A case's plans, and sets of tensors that they share."""

    def __init__(self, case: Case, plans: dict[Epilogue, Plan]) -> None:
        self.case, self.plans, self.sets = case, plans, count_sets(case)
        shapes = (case.x_shape, case.w_shape, case.y_shape, case.y_shape)
        self.xs, self.ws, self.ys, self.residuals = (
            [filled(case, shape) for _ in range(self.sets)] for shape in shapes
        )
        terms = (case.y_shape[1], *(1 for _ in case.size))
        self.scale = torch.randn(terms, device=DEVICE) / math.sqrt(math.prod(case.w_shape[1:]))
        self.bias = torch.randn(terms, device=DEVICE)
        room = max(plan.workspace_bytes for plan in plans.values())
        self.workspace = torch.empty(room, dtype=torch.uint8, device=DEVICE)
        self.affine = self.run(PLAIN, 0) * self.scale + self.bias

    def run(self, epilogue: Epilogue, i: int) -> torch.Tensor:
        operands = {"scale": SCALE, "bias": BIAS, "residual": RESIDUAL}
        tensors = {"scale": self.scale, "bias": self.bias, "residual": self.residuals[i]}
        x, w, y = (sets[i].data_ptr() for sets in (self.xs, self.ws, self.ys))
        self.plans[epilogue].run(
            x,
            w,
            y,
            self.workspace.data_ptr(),
            torch.cuda.current_stream().cuda_stream,
            **{k: tensors[k].data_ptr() for k, flag in operands.items() if epilogue.flags & flag},
        )
        return self.ys[i]

    def check(self, epilogue: Epilogue) -> None:
        residual = self.residuals[0] if epilogue.flags & RESIDUAL else 0
        expected = epilogue.activate(self.affine + residual)
        error = float((self.run(epilogue, 0) - expected).norm() / expected.norm())
        if math.isnan(error) or error > OUR_TOLERANCE[self.case.dtype]:
            raise RuntimeError(f"{self.case}: {epilogue} is {error:.1e} from PyTorch's")

    def fused_timer(self, epilogue: Epilogue) -> Timer:
        if epilogue != PLAIN:
            self.check(epilogue)
        return Timer(partial(self.run, epilogue), self.sets)

    def unfused_timer(self, epilogue: Epilogue) -> Timer:
        return Timer(lambda i: epilogue.activate(self.run(AFFINE, i)), self.sets)


def print_layer(layer: Layer) -> None:
    fused = {"plain": PLAIN, "residual": WITH_RESIDUAL, **ACTIVATED}
    timers = {name: layer.fused_timer(epilogue) for name, epilogue in fused.items()}
    timers |= {f"unfused {name}": layer.unfused_timer(ACTIVATED[name]) for name in SMOOTH}
    case, us = layer.case, median_times(timers, runs=3)
    reading = math.prod(case.y_shape) * ELEMENT_BYTES[case.dtype] / BYTES_PER_US
    print(
        case,
        layer.plans[PLAIN].engine,
        f"{us['plain']:.1f}",
        *(f"{us[name] / us['plain'] - 1:+.1%}" for name in PIECEWISE),
        *(f"{us['unfused ' + name] / us[name]:.2f}x" for name in SMOOTH),
        f"{us['residual'] - us['relu']:.1f}",
        f"{reading:.1f}",
        sep="\t",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, default=HERE / "fusion.tsv")
    parser.add_argument("--sizes", choices=("specialized", "runtime"), default="specialized")
    parser.add_argument("--library", type=Path, default=HERE.parent / "build" / "libptxgen.so")
    arguments = parser.parse_args()
    cases = [parse_case(row) for row in read_table(arguments.table).values()]
    print(card_name())
    library = Library(arguments.library, sm=0)
    speedups = (f"{name}_speedup" for name in SMOOTH)
    print("case", "engine", "us", *PIECEWISE, *speedups, "residual_us", "reading_us", sep="\t")
    descs = [{e: describe(library, case, arguments.sizes, e) for e in EPILOGUES} for case in cases]
    library.compile_ahead([desc for own in descs for desc in own.values()])
    for case, own in zip(cases, descs, strict=True):
        print_layer(Layer(case, {epilogue: Plan(library, desc) for epilogue, desc in own.items()}))


if __name__ == "__main__":
    main()
