"""Looking at, compiling and tuning what a function would run.

Each of these calls `function(*args, **kwargs)` with ptxgen's operators switched off: they note
their problems and give arrays of zeros. The function may be an operator, a model or anything else.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import ParamSpec

from ptxgen import _C, _plans
from ptxgen._problems import Problem

P = ParamSpec("P")


@dataclass(frozen=True)
class ExportedKernel:
    """Source, and what launching it takes. Later releases may add fields."""

    name: str
    source: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    local_bytes: int
    is_compute_bound: bool
    arguments: list[tuple[str, str, int | str]]
    """Name, type and value, in order. A buffer's value names its tensor; a float's is its bits."""


def _record(
    function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
) -> Mapping[Hashable, Problem]:
    with _plans.recording() as recorded:
        function(*args, **kwargs)
    return recorded


def _request(problem: Problem) -> "tuple[_C.Handle | None, str, _C.Fields]":
    handle = _plans.handle_for(problem.device) if _plans.is_reachable(problem.device) else None
    return handle, problem.operator, problem.fields


def _explanation(problem: Problem) -> str:
    request = _request(problem)
    info = _plans.Info(*_C.plan_info(_C.plan(*request)))
    candidates = (
        f"  {engine} ({config}): about {estimate:.1f} us"
        for engine, config, estimate in _C.candidates(*request)
    )
    lines = (
        f"algorithm: {info.algorithm}",
        f"engine: {info.engine} ({info.config})",
        f"why: {info.reason}",
        f"problem: {problem}",
        f"workspace: {info.workspace_bytes} bytes",
        "best candidates:",
        *candidates,
    )
    return "\n".join(lines)


def explain(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> str:
    """Says for each problem which engine takes it and why.

    Arrays on the CPU need no driver, and get the answer for an H100."""
    return "\n\n".join(map(_explanation, _record(function, *args, **kwargs).values()))


def ptx(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> dict[str, str]:
    """The text of every kernel, by its name.

    Arrays on the CPU need no driver, and get the kernels for an H100."""
    texts: dict[str, str] = {}
    for problem in _record(function, *args, **kwargs).values():
        plan = _C.plan(*_request(problem))
        count = _plans.Info(*_C.plan_info(plan)).kernel_count
        texts.update(_C.kernel(plan, index) for index in range(count))
    return texts


def _argument(line: str) -> tuple[str, str, int | str]:
    name, kind, value = line.split()
    return name, kind, value.removesuffix("+0") if kind.endswith("*") else int(value)


def export(
    lang: str, function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs
) -> list[ExportedKernel]:
    """Each problem's kernel as "cuda", "hip", "opencl", "wgsl" or "metal" source."""
    kernels = []
    for problem in _record(function, *args, **kwargs).values():
        for fields in _C.export(lang, _request(problem)):
            arguments = [_argument(line) for line in fields[6].splitlines()]
            kernels.append(ExportedKernel(*fields[:6], arguments))
    return kernels


def precompile(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Compiles kernels for exactly these sizes, on all cores. Later calls use them."""
    _plans.compile_all(_record(function, *args, **kwargs), tune=False)


def tune(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """As `precompile`, but times each problem's candidates and keeps the fastest.

    If PTXGEN_TUNING names a file, results are saved there, and read in later processes."""
    _plans.compile_all(_record(function, *args, **kwargs), tune=True)
