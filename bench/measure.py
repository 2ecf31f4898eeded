"""Runs one case on ptxgen and on each peer route: the same tensors, checked, then timed in turn."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import peers
import torch
from binding import Library, Plan
from cases import Case, Dims
from peers import Route
from results import Result, floor_us
from timing import Timer, count_sets, median_times

DEVICE = "cuda"
DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f64": torch.float64,
}

# Relative distance from PyTorch's result, which has rounding errors of its own.
OUR_TOLERANCE = {"f16": 3e-3, "bf16": 1.6e-2, "tf32": 3e-3, "f32": 2e-4, "f64": 1e-11}
PEER_TOLERANCE = 2e-2


def card_name() -> str:
    return str(torch.cuda.get_device_name())


def peer_versions() -> str:
    return f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"


def filled(case: Case, shape: Dims, value: float | None = None) -> torch.Tensor:
    """A tensor in the case's type and layout, of this value or else of normal random ones."""
    stored = shape if case.layout == "nchw" else (shape[0], *shape[2:], shape[1])
    tensor = torch.empty(stored, dtype=DTYPES[case.dtype], device=DEVICE)
    tensor = tensor.normal_() if value is None else tensor.fill_(value)
    return tensor if case.layout == "nchw" else tensor.movedim(-1, 1)


def set_up_peer(case: Case, benchmark: bool) -> None:
    torch.backends.cudnn.benchmark = benchmark
    torch.backends.cudnn.allow_tf32 = case.dtype == "tf32"


def rehearse(case: Case) -> None:
    """Runs each route once, so that it compiles its kernels."""
    set_up_peer(case, benchmark=True)
    xs, ws = ([filled(case, shape)] for shape in case.buffer_shapes[:2])
    for route in peers.routes(case, xs, ws).values():
        route(0)


class Tensors:
    """A case's sets of inputs, and PyTorch's output for the first."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.sets = count_sets(case)
        x_shape, w_shape, self.result_shape = case.buffer_shapes
        self.xs = [filled(case, x_shape) for _ in range(self.sets)]
        self.ws = [filled(case, w_shape) for _ in range(self.sets)]
        wide = torch.promote_types(DTYPES[case.dtype], torch.float32)
        self.expected = peers.by_default(case, self.xs[0], self.ws[0]).to(wide)

    def checked_timer(self, route: Route, tolerance: float) -> Timer:
        error = float((route(0) - self.expected).norm() / self.expected.norm())
        if math.isnan(error) or error > tolerance:
            raise RuntimeError(f"the result is {error:.1e} from PyTorch's, above {tolerance:.1e}")
        return Timer(route, self.sets)


def our_route(plan: Plan, tensors: Tensors) -> Route:
    ys = [filled(tensors.case, tensors.result_shape, math.nan) for _ in range(tensors.sets)]
    workspace = torch.empty(plan.workspace_bytes, dtype=torch.uint8, device=DEVICE)

    def run(i: int) -> torch.Tensor:
        x, w, y = tensors.xs[i].data_ptr(), tensors.ws[i].data_ptr(), ys[i].data_ptr()
        plan.run(x, w, y, workspace.data_ptr(), torch.cuda.current_stream().cuda_stream)
        return ys[i]

    return run


def peer_timers(tensors: Tensors) -> dict[str, Timer]:
    timers = {}
    for name, route in peers.routes(tensors.case, tensors.xs, tensors.ws).items():
        try:
            timers[name] = tensors.checked_timer(route, PEER_TOLERANCE)
        except RuntimeError as error:
            print(
                f"{tensors.case}: left out the peer's {name} route: {error}",
                file=sys.stderr,
            )
    return timers


@dataclass(frozen=True)
class Comparison:
    libraries: Mapping[str, Library]  # by how their plans take their sizes
    runs: int
    with_peer: bool

    def measure(self, case: Case) -> list[Result]:
        set_up_peer(case, self.with_peer)
        plans = {
            sizes: Plan(each, each.describe(case, sizes)) for sizes, each in self.libraries.items()
        }
        tensors = Tensors(case)
        ours = {
            sizes: tensors.checked_timer(our_route(plan, tensors), OUR_TOLERANCE[case.dtype])
            for sizes, plan in plans.items()
        }
        theirs = peer_timers(tensors) if self.with_peer else {}
        times = median_times(ours | theirs, self.runs)
        route = min(theirs, key=times.__getitem__, default=None)
        peer_us, floor = times[route] if route else None, floor_us(case, card_name())
        return [
            Result(
                case,
                sizes,
                plan.engine,
                plan.config,
                times[sizes],
                route,
                peer_us,
                floor,
            )
            for sizes, plan in plans.items()
        ]
