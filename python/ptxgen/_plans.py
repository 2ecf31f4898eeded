"""The cache of plans, and recording the problems of a call instead of running them."""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ptxgen import _C
from ptxgen._arrays import Device, on_simulator
from ptxgen._problems import Problem

# A plan that is dropped leaves its kernels in the handle's cache, and is quickly made again.
MOST_PLANS = 8192


class Info(NamedTuple):
    algorithm: str
    engine: str
    config: str
    reason: str
    kernel_count: int
    workspace_bytes: int
    prepared_bytes: int
    prepared_format: int


def is_reachable(device: Device) -> bool:
    return device.kind == ("cpu" if on_simulator() else "cuda")


@functools.cache
def handle_for(device: Device) -> "_C.Handle":
    if is_reachable(device):
        return _C.open_device(device.ordinal)
    if on_simulator():
        raise ValueError(f"the arrays are on {device}; PTXGEN_DRIVER=sim takes those on the CPU")
    raise ValueError(
        f"the arrays are on {device}; move them to an NVIDIA GPU, or set PTXGEN_DRIVER=sim to run "
        "arrays on the CPU through the simulator"
    )


def _with_room_to_align(size: int) -> int:
    return size + _C.WORKSPACE_ALIGNMENT if size > 0 else 0


class Outline:
    """What a call needs in order to give a result of the right shape, and run nothing."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.shape = problem.shape
        self.strides = problem.strides


class Plan(Outline):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.handle = handle_for(problem.device)
        self.capsule = _C.plan(self.handle, problem.operator, problem.fields)
        info = Info(*_C.plan_info(self.capsule))
        self.format = info.prepared_format
        self.prepared_bytes = _with_room_to_align(info.prepared_bytes)
        self.workspace_bytes = _with_room_to_align(info.workspace_bytes)
        self.workspace_bytes_if_prepared = _with_room_to_align(
            info.workspace_bytes - info.prepared_bytes
        )


_plans: dict[Hashable, Plan] = {}
_plans_lock = threading.Lock()
_recorded: ContextVar[dict[Hashable, Problem] | None] = ContextVar("recorded", default=None)


def _keep(key: Hashable, plan: Plan) -> Plan:
    with _plans_lock:
        _plans[key] = plan
        if len(_plans) > MOST_PLANS:
            del _plans[next(iter(_plans))]
    return plan


def find(lower: Callable[..., Problem], options: Hashable, *arrays: Any) -> Outline:
    """The plan of `lower(options, *arrays)`, or while recording only its outline."""
    key = (lower, options, _C.signature(*arrays))
    plan, recorded = _plans.get(key), _recorded.get()
    if recorded is None:
        return plan or _keep(key, Plan(lower(options, *arrays)))
    recorded[key] = plan.problem if plan else lower(options, *arrays)
    return Outline(recorded[key])


@contextmanager
def recording() -> Iterator[Mapping[Hashable, Problem]]:
    recorded: dict[Hashable, Problem] = {}
    token = _recorded.set(recorded)
    try:
        yield recorded
    finally:
        _recorded.reset(token)


def compile_all(recorded: Mapping[Hashable, Problem], tune: bool) -> None:
    """Plans with their sizes compiled in, on all cores. Other sizes still get general kernels."""
    from tqdm.auto import tqdm  # It takes longer to import than all of ptxgen.

    problems = {key: problem.changed("specialize") for key, problem in recorded.items()}
    batches: defaultdict[tuple[Device, str], list[_C.Fields]] = defaultdict(list)
    for problem in problems.values():
        batches[problem.device, problem.operator].append(problem.fields)
    title = "ptxgen: tuning" if tune else "ptxgen: compiling"
    with tqdm(desc=title, total=len(problems), unit="problem", leave=False) as bar:
        for (device, operator), batch in batches.items():
            _C.compile_many(handle_for(device), operator, batch, tune, bar.update)
    for key, problem in problems.items():
        _keep(key, Plan(problem))
