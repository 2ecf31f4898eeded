#!/usr/bin/env python3
"""Holds resize and its gradient to torch.nn.functional.interpolate, over seeded random problems.

It runs on the GPU, or with PTXGEN_DRIVER=sim on CPU tensors. Exit status 77 means that PyTorch or
the GPU is missing.
"""

import argparse
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SKIPPED = 77
sys.path.insert(0, str(ROOT / "bench"))

try:
    import torch
    from binding import ANTIALIAS, Library, Plan, ResizeDesc
    from cases import LAYOUTS, MODES, Resize
    from measure import DTYPES
    from peers import in_layout, torch_mode
except ImportError as error:
    print(f"skipped: {error}")
    sys.exit(SKIPPED)

ON_SIMULATOR = os.environ.get("PTXGEN_DRIVER") == "sim"
DEVICE = "cpu" if ON_SIMULATOR else "cuda"
HALF_PIXEL, ALIGN_CORNERS, ROUND_PREFER_CEIL = 2, 4, 3
LONGEST_AXIS = {1: 300, 2: 40, 3: 10}
SCALES = (0.3, 0.5, 0.75, 1.25, 1.7, 2.0, 3.0)

# Of the largest element. PyTorch's result is in f64, from the same rounded input.
TOLERANCE = {"f16": 1e-3, "bf16": 8e-3, "f32": 2e-6, "f64": 1e-12}


@dataclass(frozen=True)
class Problem:
    case: Resize
    scales: tuple[float, ...] | None
    nearest_exact: bool
    align_corners: bool
    antialias: bool


def draw(dice: random.Random, number: int) -> Problem:
    """Only combinations that PyTorch has."""
    mode = dice.choice(MODES)
    rank = 2 if mode == "cubic" else dice.randint(1, 3)
    size, out = (tuple(dice.randint(1, LONGEST_AXIS[rank]) for _ in range(rank)) for _ in range(2))
    scales = tuple(dice.choice(SCALES) for _ in size)
    scaled = tuple(int(length * scale) for length, scale in zip(size, scales, strict=True))
    # PyTorch's kernels disagree on whether a scale counts if it leaves the size as it was.
    by_scale = dice.random() < 0.3 and all(0 < b != a for a, b in zip(size, scaled, strict=True))
    dtype, layout = dice.choice(list(TOLERANCE)), dice.choice(LAYOUTS)
    n, c = dice.randint(1, 2), dice.choice((1, 3, 8))
    out = scaled if by_scale else out
    case = Resize("sweep", str(number), dtype, layout, n, c, size, mode, out)
    variant = dice.randrange(3)
    return Problem(
        case,
        scales if by_scale else None,
        nearest_exact=mode == "nearest" and variant == 0,
        align_corners=mode != "nearest" and variant == 0,
        # On the CPU, PyTorch 2.13 antialiases an output of one column wrongly.
        antialias=mode != "nearest" and variant == 1 and rank == 2 and out[-1] > 1,
    )


def interpolate(problem: Problem, x: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.interpolate(
        x,
        size=None if problem.scales else problem.case.out,
        scale_factor=problem.scales,
        mode="nearest-exact" if problem.nearest_exact else torch_mode(problem.case),
        align_corners=problem.align_corners or None,
        antialias=problem.antialias,
    )


def by_torch(problem: Problem, x: torch.Tensor, dy: torch.Tensor) -> list[torch.Tensor]:
    """The output and the input's gradient, in f64."""
    x = x.double().contiguous().requires_grad_()
    if problem.case.mode == "nearest":
        # PyTorch's own gradient works the indices out anew, and now and then gets others.
        places = torch.arange(x[0, 0].numel(), dtype=torch.float32, device=DEVICE)
        sources = interpolate(problem, places.reshape(1, 1, *problem.case.size))[0, 0].long()
        y = x.flatten(2)[:, :, sources]
    else:
        y = interpolate(problem, x)
    return [y.detach(), *torch.autograd.grad(y, x, dy.double().contiguous())]


def describe(library: Library, problem: Problem, gradient: bool) -> ResizeDesc:
    desc = library.describe_resize(problem.case, "runtime")
    desc.gradient = gradient
    desc.scales = problem.scales or ()
    if problem.nearest_exact:
        desc.coordinates, desc.rounding = HALF_PIXEL, ROUND_PREFER_CEIL
    if problem.align_corners:
        desc.coordinates = ALIGN_CORNERS
    if problem.antialias:
        desc.flags |= ANTIALIAS
        desc.cubic_a = -0.5
    return desc


@contextmanager
def addressable(library: Library, tensor: torch.Tensor) -> Iterator[int]:
    """The simulator lets kernels into host memory only once it is registered."""
    address, api = c_void_p(tensor.data_ptr()), library.api
    if ON_SIMULATOR:
        library.check(api.ptx_host_register(library.handle, address, c_size_t(tensor.nbytes)))
    yield tensor.data_ptr()
    library.check(api.ptx_stream_synchronize(library.handle, None))
    if ON_SIMULATOR:
        library.check(api.ptx_host_unregister(library.handle, address))


def run(library: Library, desc: ResizeDesc, x: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    y = torch.full_like(like, torch.nan)
    with addressable(library, x) as x_address, addressable(library, y) as y_address:
        Plan(library, desc).run(x_address, 0, y_address, 0, 0)
    return y


def check(library: Library, problem: Problem) -> list[str]:
    """Gives what is wrong."""
    case = problem.case
    x, dy = (
        in_layout(torch.randn(shape, device=DEVICE, dtype=DTYPES[case.dtype]), case.layout)
        for shape in (case.x_shape, case.y_shape)
    )
    faults = []
    for gradient, want in zip((False, True), by_torch(problem, x, dy), strict=True):
        source, like = (dy, x) if gradient else (x, dy)
        got = run(library, describe(library, problem, gradient), source, like)
        error = float((got - want).abs().max() / want.abs().max().clamp(min=1))
        if not error <= (0 if case.mode == "nearest" and not gradient else TOLERANCE[case.dtype]):
            faults.append(f"the {'gradient' if gradient else 'output'} is off by {error:.1e}")
    return faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--library", type=Path, default=ROOT / "build/libptxgen.so")
    arguments = parser.parse_args()
    if not ON_SIMULATOR and not torch.cuda.is_available():
        print("skipped: PyTorch finds no GPU; set PTXGEN_DRIVER=sim to use the simulator")
        return SKIPPED
    library, dice = Library(arguments.library, 0), random.Random(arguments.seed)
    torch.manual_seed(arguments.seed)
    failed = 0
    for number in range(arguments.count):
        problem = draw(dice, number)
        if faults := check(library, problem):
            print(f"FAIL {problem}: {'; '.join(faults)}", flush=True)
            failed += 1
    print(f"{arguments.count - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
