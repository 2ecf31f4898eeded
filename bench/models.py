#!/usr/bin/env python3
"""Times whole models in bf16 under CUDA graphs, with and without ptxgen. See README.md."""

import argparse
import copy
import fcntl
import itertools
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Barrier
from typing import Any, NamedTuple

import torch
import torch._functorch.config
import torch._inductor.config
from networks import IMAGE, NETWORKS, build
from torch import Tensor, nn

from ptxgen.torch import accelerate


class Column(NamedTuple):
    baseline: str
    trains: bool = False
    routed: bool = False
    folded: bool = False
    compiled: bool = False


COLUMNS = {
    "stock": Column("stock"),
    "ptxgen": Column("stock", routed=True),
    "folded": Column("stock", routed=True, folded=True),
    "train": Column("train", trains=True),
    "train+ptxgen": Column("train", trains=True, routed=True),
    "compile": Column("stock", compiled=True),
    "compile+ptxgen": Column("stock", routed=True, compiled=True),
    "compile+folded": Column("stock", routed=True, folded=True, compiled=True),
    "train+compile": Column("train", trains=True, compiled=True),
    "train+compile+ptxgen": Column("train", trains=True, routed=True, compiled=True),
}
USUAL_COLUMNS = ["stock", "ptxgen", "folded", "train", "train+ptxgen", "compile", "compile+folded"]
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
STEPS = 15


class Row(NamedTuple):
    model: str
    layout: str
    batch: int
    column: str
    microseconds: float
    error: float  # of the first image's result, against float32 on the CPU


class NotYetError(Exception):
    """Stops a compiled model's first call before it reaches the GPU."""


@dataclass
class Variant:
    """One cell of the table."""

    column: str
    model: Callable[[Tensor], Tensor]
    parameters: list[nn.Parameter]
    x: Tensor
    may_run: bool = field(default=False, init=False)

    def compile(self) -> None:
        def backend(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> Callable[..., Any]:
            compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)

            def gated(*arguments: Tensor) -> Any:
                if not self.may_run:
                    raise NotYetError
                return compiled(*arguments)

            return gated

        self.model = torch.compile(self.model, backend=backend, fullgraph=True, dynamic=False)
        try:
            self.step()
        except NotYetError:
            self.may_run = True

    def step(self) -> Tensor:
        if not COLUMNS[self.column].trains:
            with torch.no_grad():
                return self.model(self.x)
        optimizer = torch.optim.SGD(self.parameters, lr=1e-6)
        y = self.model(self.x)
        y.float().square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return y.detach()


def make_variant(model: nn.Module, x: Tensor, layout: str, column: str, tune: bool) -> Variant:
    how, memory_format = COLUMNS[column], LAYOUTS[layout]
    model = copy.deepcopy(model).train(how.trains)
    model.to("cuda", torch.bfloat16, memory_format=memory_format)  # type: ignore[call-overload]
    x = x.to("cuda", torch.bfloat16, memory_format=memory_format)
    if how.routed:
        accelerate(model, x, fold=how.folded, tune=tune)
        torch.cuda.empty_cache()
    return Variant(column, model, list(model.parameters()), x)


def captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    y = step()
    graph.capture_end()

    def replay() -> Tensor:
        graph.replay()
        return y

    return replay


def time_step(step: Callable[[], Tensor], eager: bool) -> tuple[float, Tensor]:
    """The median microseconds of steps that follow one another, and their result."""
    step()  # cuDNN holds its trials.
    torch.cuda.synchronize()
    step = step if eager else captured(step)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(STEPS + 1)]
    for event in events:
        y = step()
        event.record()
    torch.cuda.synchronize()
    times = (start.elapsed_time(end) for start, end in itertools.pairwise(events))
    return 1e3 * statistics.median(times), y.cpu()


def rehearse(variant: Variant, backward: bool) -> None:
    """Has cuDNN compile its kernels while other processes do so too, which shortens its later
    trials. Its choices are kept for each thread, so those made here are dropped. Gradients are
    taken a layer at a time, so that all processes fit on the GPU together."""

    def differentiate(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        with torch.enable_grad():
            y = layer.forward(inputs[0].detach().requires_grad_())
            y.backward(y.detach())

    def run() -> None:
        with torch.autograd.set_multithreading_enabled(False):
            variant.step()
        torch.cuda.synchronize()

    assert isinstance(variant.model, nn.Module)
    for layer in variant.model.modules():
        if backward and isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            layer.register_forward_pre_hook(differentiate)
    torch.cuda.synchronize()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run).result()
    torch.cuda.empty_cache()


class Worker:
    """The variants of one model in one layout, in a process of their own."""

    def __init__(self, name: str, layout: str, options: argparse.Namespace) -> None:
        self.name, self.layout, self.eager = name, layout, options.eager
        self.lock = options.lock.open("w")
        model, images = build(name), torch.randn(max(options.batches), *IMAGE)
        with torch.no_grad():
            self.reference = model(images[:1])[0]
        trains = any(COLUMNS[column].trains for column in options.columns)
        torch.cuda.set_per_process_memory_fraction(1 / len(options.models) / len(options.layouts))
        for batch in options.batches:
            rehearse(make_variant(model, images[:batch], layout, "stock", False), trains)
        torch.cuda.set_per_process_memory_fraction(1.0)
        if options.tune:
            fcntl.flock(self.lock, fcntl.LOCK_EX)
        self.variants = [
            make_variant(model, images[:batch], layout, column, options.tune)
            for batch, column in itertools.product(options.batches, options.columns)
        ]
        self.release_gpu()

    def take_gpu(self, wait: bool) -> bool:
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True

    def release_gpu(self) -> None:
        torch.cuda.empty_cache()
        fcntl.flock(self.lock, fcntl.LOCK_UN)

    def measure(self, variant: Variant) -> Row:
        microseconds, y = time_step(variant.step, self.eager)
        error = float((y[0] - self.reference).norm() / self.reference.norm())
        error = 0.0 if COLUMNS[variant.column].trains and y.isfinite().all() else error
        return Row(self.name, self.layout, len(variant.x), variant.column, microseconds, error)

    def rows(self) -> Iterator[Row]:
        """Compiles whenever another process has the GPU."""
        waiting = [each for each in self.variants if COLUMNS[each.column].compiled]
        ready = [each for each in self.variants if not COLUMNS[each.column].compiled]
        while ready or waiting:
            if ready and self.take_gpu(wait=not waiting):
                try:
                    yield from map(self.measure, ready)
                finally:
                    self.release_gpu()
                ready = []
            else:
                ready.append(waiting.pop())
                ready[-1].compile()


def work(name: str, layout: str, options: argparse.Namespace, prepared: Barrier) -> list[Row]:
    torch.set_num_threads(1)
    torch.cuda.set_stream(torch.cuda.Stream())  # The default one cannot be captured.
    torch.backends.cudnn.benchmark = True
    torch._dynamo.config.recompile_limit = len(COLUMNS) * len(options.batches)
    torch._inductor.config.compile_threads = 2
    torch._functorch.config.force_non_lazy_backward_lowering = True
    try:
        worker = Worker(name, layout, options)
    finally:
        prepared.wait()
    rows = []
    for row in worker.rows():
        print(*row[:4], f"{row.microseconds:.1f}", f"{row.error:.3f}", sep="\t", flush=True)
        rows.append(row)
    return rows


def summarise(rows: list[Row], columns: list[str]) -> None:
    """Baselines in microseconds, and other columns as speed-ups over them."""
    times = {(row[:3], row.column): row.microseconds for row in rows}
    speedups: dict[str, list[float]] = {column: [] for column in columns}

    def cell(case: tuple[str, str, int], column: str) -> str:
        time, baseline = times.get((case, column)), times.get((case, COLUMNS[column].baseline))
        if time is None or baseline is None or column == COLUMNS[column].baseline:
            return "-" if time is None else f"{time:.0f} us"
        speedups[column].append(baseline / time)
        return f"{baseline / time:.2f}"

    table = [["model", "layout", "batch", *columns], ["---"] * 3 + ["--:"] * len(columns)]
    for case in dict.fromkeys(row[:3] for row in rows):
        table.append([*map(str, case), *(cell(case, column) for column in columns)])
    for title, reduce in (("geometric mean", statistics.geometric_mean), ("least", min)):
        table.append([title, "", "", *(f"{reduce(s):.2f}" if s else "" for s in speedups.values())])
    print("", *(f"| {' | '.join(line)} |" for line in table), sep="\n")


def inaccurate(rows: list[Row]) -> list[Row]:
    """bf16 errors grow through a random network, so they are held to stock PyTorch's own."""
    stock = {row[:3]: row.error for row in rows if row.column == "stock"}
    return [row for row in rows if not row.error <= 2 * stock.get(row[:3], row.error) + 0.01]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 64])
    parser.add_argument("--columns", nargs="+", choices=COLUMNS, default=USUAL_COLUMNS)
    parser.add_argument("--eager", action="store_true", help="use no CUDA graphs")
    parser.add_argument("--tune", action="store_true", help="tune ptxgen's layers first")
    parser.add_argument(
        "--lock",
        type=Path,
        default=Path(tempfile.gettempdir()) / "ptxgen-bench.lock",
        help="the file whose lock a process holds while it times (default: %(default)s)",
    )
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    jobs = list(itertools.product(options.models, options.layouts))
    print(*Row._fields, sep="\t", flush=True)
    context = multiprocessing.get_context("fork")  # No process has started CUDA yet.
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        prepared = manager.Barrier(len(jobs))
        futures = {job: pool.submit(work, *job, options, prepared) for job in jobs}
        failures = {job: error for job, future in futures.items() if (error := future.exception())}
    rows = [
        row for job, future in futures.items() if job not in failures for row in future.result()
    ]
    summarise(rows, options.columns)
    print(f"\n{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for job, error in failures.items():
        print(f"FAIL {' '.join(job)}: {error.__cause__ or error}")
    for row in inaccurate(rows):
        print(f"FAIL {row}: the error is more than twice that of stock PyTorch")
    return 1 if failures or inaccurate(rows) else 0


if __name__ == "__main__":
    sys.exit(main())
