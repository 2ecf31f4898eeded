"""The binding of the C library.

An array is a DLPack capsule, an object with DLPack's C exchange API, or None. `operator` is "conv"
or "resize", and `fields` are those of its descriptor.
"""

from collections.abc import Callable, Mapping
from typing import NewType

Handle = NewType("Handle", object)
Plan = NewType("Plan", object)
Fields = Mapping[str, object]

WORKSPACE_ALIGNMENT: int

def version() -> str: ...
def open_device(ordinal: int, /) -> Handle: ...
def synchronize(handle: Handle, /) -> None:
    """Waits for the default stream."""

def describe(
    array: object, /
) -> tuple[tuple[int, int], tuple[int, int], list[tuple[int, int]], int]:
    """The type's code and bits, the device's kind and ordinal, each axis's extent and stride, and
    the alignment in bytes."""

def signature(*arrays: object) -> bytes:
    """What `describe` gives for all the arrays, as a key."""

def output_size(operator: str, fields: Fields, /) -> list[int]: ...
def plan(handle: Handle | None, operator: str, fields: Fields, /) -> Plan:
    """With no handle, a plan for an H100 that cannot run."""

def compile_many(
    handle: Handle, operator: str, fields: list[Fields], tune: bool, done: Callable[[], object], /
) -> None:
    """Fills the handle's cache on all cores, calling `done` after each problem."""

def candidates(
    handle: Handle | None, operator: str, fields: Fields, /
) -> list[tuple[str, str, float]]:
    """The engine, config and estimated microseconds of the best few."""

def plan_info(plan: Plan, /) -> tuple[str, str, str, str, int, int, int, int]: ...
def kernel(plan: Plan, index: int, /) -> tuple[str, str]:
    """Its name and PTX."""

def export(
    lang: str, request: tuple[Handle | None, str, Fields], /
) -> list[tuple[str, str, tuple[int, int, int], tuple[int, int, int], int, bool, str]]:
    """The fields of each ExportedKernel, with its arguments as lines of text."""

def run(handle: Handle, plan: Plan, stream: int | None, format: int, /, *arrays: object) -> None:
    """The arrays are y, workspace, prepared, x, w, bias, scale and residual; those after x may be
    left out. They must fit the plan. A stream of None is the current one of x's library."""

def prepare_filter(
    handle: Handle, plan: Plan, stream: int | None, format: int, /, *arrays: object
) -> None:
    """Takes the arguments of `run`, and writes `prepared`."""
