"""How each library of arrays lends memory, allocates it and orders work."""

import sys
from typing import Any

from ptxgen import _C
from ptxgen._arrays import Sizes
from ptxgen._plans import Outline, Plan

DLPACK_VERSION = (1, 0)
DLPACK_CPU = 1
DLPACK_DEFAULT_STREAM = 1


class Framework:
    """Any library of the array API standard, such as JAX or NumPy.

    The standard does not tell which stream a library works on, so ours is the default one: DLPack
    makes it wait for the inputs, and the call waits for the result."""

    stream: int | None = 0

    def __init__(self, x: Any) -> None:
        self.x = x

    @property
    def namespace(self) -> Any:
        return self.x.__array_namespace__()

    def lend(self, array: Any) -> object:
        on_cpu = array.__dlpack_device__()[0] == DLPACK_CPU
        stream = None if on_cpu else self.stream or DLPACK_DEFAULT_STREAM
        return array.__dlpack__(stream=stream, max_version=DLPACK_VERSION)

    def empty(self, shape: Sizes, dtype: Any) -> Any:
        return self.namespace.empty(shape, dtype=dtype, device=self.x.device)

    def permute(self, array: Any, axes: Sizes) -> Any:
        return self.namespace.permute_dims(array, axes)

    def finish(self, plan: Plan) -> None:
        _C.synchronize(plan.handle)

    def compute(self, plan: Outline, *lent: object) -> Any:
        shape, rank = plan.shape, len(plan.shape)
        if plan.problem.channels_last:
            shape = (shape[0], *shape[2:], shape[1])
        y = self.empty(shape, self.x.dtype)
        if isinstance(plan, Plan):
            size = plan.workspace_bytes
            workspace = self.lend(self.empty((size,), self.namespace.uint8)) if size else None
            result = self.lend(y)
            _C.run(plan.handle, plan.capsule, self.stream, 0, result, workspace, None, *lent)
            self.finish(plan)
        else:
            y = self.namespace.zeros_like(y)
        if plan.problem.channels_last:
            return self.permute(y, (0, rank - 1, *range(1, rank - 1)))
        return y


class CuPy(Framework):
    """Works on the current stream of the array's device."""

    def __init__(self, x: Any) -> None:
        super().__init__(x)
        self.stream = self.namespace.cuda.get_current_stream(x.device.id).ptr

    @property
    def namespace(self) -> Any:
        return sys.modules["cupy"]

    def empty(self, shape: Sizes, dtype: Any) -> Any:
        with self.x.device:
            return self.namespace.empty(shape, dtype)

    def permute(self, array: Any, axes: Sizes) -> Any:
        return array.transpose(axes)

    def finish(self, plan: Plan) -> None:
        pass


class PyTorch(Framework):
    """Works on the current stream of the tensor's device."""

    stream = None

    @property
    def namespace(self) -> Any:
        return sys.modules["torch"]

    def lend(self, array: Any) -> object:
        if array.requires_grad and self.namespace.is_grad_enabled():
            raise ValueError(
                "a tensor requires a gradient; ptxgen.torch has operators with autograd"
            )
        return array.resolve_neg()

    def permute(self, array: Any, axes: Sizes) -> Any:
        return array.permute(axes)

    def finish(self, plan: Plan) -> None:
        pass


def _is_instance(array: object, module: str, name: str) -> bool:
    """An array cannot belong to a library that has not been imported."""
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def _kind_of(name: str, array: object) -> type[Framework]:
    if _is_instance(array, "torch", "Tensor"):
        return PyTorch
    if _is_instance(array, "cupy", "ndarray"):
        return CuPy
    if _is_instance(array, "jax.core", "Tracer"):
        raise TypeError(f"{name} is being traced by JAX; call ptxgen outside jit, grad and vmap")
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        return Framework
    raise TypeError(f"{name} is a {type(array).__name__}, which is not a DLPack array")


def borrow(x: object, **others: object) -> tuple[Framework, list[object]]:
    """x's framework, and all the arrays as the extension reads them."""
    kind = _kind_of("x", x)
    for name, array in others.items():
        if _kind_of(name, array) is not kind:
            libraries = [type(each).__module__.partition(".")[0] for each in (array, x)]
            raise TypeError(f"{name} is an array of {libraries[0]}, and x of {libraries[1]}")
    framework = kind(x)
    return framework, [framework.lend(array) for array in (x, *others.values())]
