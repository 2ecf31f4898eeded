"""Times a route without the host's overhead or a warm L2: many calls in one CUDA graph, rotating
over sets of tensors. `ptxgen bench` does the same in C."""

import math
import random
import statistics
import time
from collections.abc import Mapping

import torch
from cases import Case
from peers import Route

ROTATION_BYTES = 200e6
FEWEST_SETS, MOST_SETS = 2, 32
FEWEST_CALLS = 10
ROUNDS, REPLAYS = 3, 3  # in a run, and in a route's turn
SLOW_CALL_SECONDS = 5e-3
SLOW_CALLS, SLOW_REPLAYS = 2, 1


def count_sets(case: Case) -> int:
    return min(MOST_SETS, max(FEWEST_SETS, math.ceil(ROTATION_BYTES / case.least_bytes)))


def is_slow(route: Route) -> bool:
    torch.cuda.synchronize()
    start = time.perf_counter()
    route(0)
    torch.cuda.synchronize()
    return time.perf_counter() - start > SLOW_CALL_SECONDS


class Timer:
    """Captures a route that has run before, and so has chosen and loaded its kernels."""

    def __init__(self, route: Route, sets: int) -> None:
        self.route = route  # It owns tensors that the graph addresses.
        slow = is_slow(route)
        self.calls = SLOW_CALLS if slow else max(sets, FEWEST_CALLS)
        self.replays = SLOW_REPLAYS if slow else REPLAYS
        self.graph = torch.cuda.CUDAGraph()
        # An output stays alive until its set's next turn, or every call would reuse one address.
        self.outputs = {}
        with torch.cuda.graph(self.graph):
            for call in range(self.calls):
                self.outputs[call % sets] = route(call % sets)

    def take_turn(self) -> float:
        return statistics.median(self.replay() for _ in range(self.replays))

    def replay(self) -> float:
        start, end = (
            torch.cuda.Event(enable_timing=True),
            torch.cuda.Event(enable_timing=True),
        )
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / self.calls


def median_times(timers: Mapping[str, Timer], runs: int) -> dict[str, float]:
    """Near its power limit, the card's clock depends on what has just run. So the routes take short
    turns, in a new order each round."""
    order, shuffler = list(timers), random.Random(0)
    turns: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(runs * ROUNDS):
        shuffler.shuffle(order)
        for name in order:
            turns[name].append(timers[name].take_turn())
    return {name: statistics.median(times) for name, times in turns.items()}
