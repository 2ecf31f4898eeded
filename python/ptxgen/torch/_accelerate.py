"""Routing a whole model through ptxgen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from ptxgen import _plans
from ptxgen.torch import _folding
from ptxgen.torch._chains import is_norm
from ptxgen.torch._dispatch import DTYPES, is_reachable
from ptxgen.torch._grafting import add_graft, keeps_methods
from ptxgen.torch._modules import RoutedConv, RoutedTransposedConv, RoutedUpsample

M = TypeVar("M", bound=nn.Module)

_ROUTES: dict[type[nn.Module], type] = {
    **dict.fromkeys((nn.Conv1d, nn.Conv2d, nn.Conv3d), RoutedConv),
    **dict.fromkeys(
        (nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d), RoutedTransposedConv
    ),
    nn.Upsample: RoutedUpsample,
}
_LAYERS_IN_WARNING = 5


def _route(module: nn.Module) -> str | None:
    """Gives the reason if a layer of ptxgen's kinds stays with PyTorch."""
    base = next((base for base in _ROUTES if isinstance(module, base)), None)
    if base is None:
        scripted_class = isinstance(module, torch.jit.ScriptModule) and module.original_name
        is_ours = any(scripted_class == each.__name__ for each in _ROUTES)
        return "it is TorchScript" if is_ours else None
    methods = ["forward", *(["_conv_forward"] if hasattr(base, "_conv_forward") else [])]
    if not keeps_methods(module, base, *methods):
        return f"it has a forward method of its own, in place of {base.__name__}'s"
    if isinstance(module, nn.modules.lazy.LazyModuleMixin):
        return "it is lazy, and has not run yet"
    if isinstance(module, nn.Upsample) and module.mode == "area":
        return "ptxgen lacks the mode 'area'"
    add_graft(module, _ROUTES[base])
    return _obstacle(module.weight) if isinstance(module, RoutedConv) else None


def _obstacle(weight: Tensor) -> str | None:
    if weight.dtype not in DTYPES:
        return f"ptxgen lacks the type {weight.dtype}"
    if not is_reachable(weight):
        return f"it is on {weight.device}; ptxgen takes over once it is on a GPU"
    return None


def _own_members(module: nn.Module) -> Iterator[nn.Module]:
    """The modules that this one's forward method calls, perhaps through containers."""
    for child in module.children():
        yield child
        if _folding.is_sequence(child) or isinstance(child, nn.ModuleList | nn.ModuleDict):
            yield from _own_members(child)


def _fold_all(model: nn.Module) -> dict[nn.Module, str]:
    """Gives the reason for each forward method, and each batch norm, that is not folded."""
    reasons: dict[nn.Module, str] = {}
    inlined: set[nn.Module] = set()
    absorbed: set[nn.Module] = set()
    for module in model.modules():
        if isinstance(module, RoutedConv) and module.constants is None:
            module.constants = {}
        is_container = isinstance(module, nn.ModuleList | nn.ModuleDict)
        has_conv = any(isinstance(each, RoutedConv) for each in _own_members(module))
        if has_conv and not is_container and module not in inlined:
            try:
                program = _folding.fold(module)
            except _folding.UntraceableError as error:
                reasons[module] = f"its forward method cannot be traced for folding: {error}"
            else:
                inlined.update(program.inlined)
                absorbed.update(program.absorbed)
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm) and module not in absorbed:
            reasons[module] = f"not folded: {_why_unfolded(module)}"
    return reasons


def _why_unfolded(norm: nn.modules.batchnorm._BatchNorm) -> str:
    if norm.running_var is None:
        return "it keeps no running statistics"
    if not is_norm(norm):
        return "it is a subclass of batch norm"
    return "no traced method has it as the only and next user of a routed convolution"


@contextmanager
def _leaving_no_trace(model: nn.Module) -> Iterator[None]:
    """Lends the model copies of its buffers, such as running statistics, and of the random number
    generators."""
    modules = (each for each in model.modules() if not isinstance(each, torch.jit.ScriptModule))
    originals = {module: module._buffers for module in modules}
    for module, buffers in originals.items():
        module._buffers = tree_map_only(Tensor, Tensor.clone, buffers)
    gpus = {tensor.device.index for tensor in model.parameters() if tensor.is_cuda}
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        for module, buffers in originals.items():
            module._buffers = buffers


def _rehearse(model: nn.Module, example: Any) -> None:
    """A step of inference or of training, according to the model's mode."""
    arguments = tree_map_only(
        Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), example
    )
    arguments = arguments if isinstance(arguments, tuple) else (arguments,)
    with torch.set_grad_enabled(model.training and torch.is_grad_enabled()):
        results = model(*arguments)
    outputs, inputs = (
        [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor) and leaf.requires_grad]
        for tree in (results, (arguments, [*model.parameters()]))
    )
    if outputs:
        with torch.autograd.set_multithreading_enabled(False):  # Recording is for this thread.
            seeds = [torch.zeros_like(output) for output in outputs]
            torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)


def _warn(reasons: dict[str, str]) -> None:
    lines = [f"  {name or '(the model)'}: {reason}" for name, reason in reasons.items()]
    if len(lines) > _LAYERS_IN_WARNING:
        lines[_LAYERS_IN_WARNING:] = ["  ... ptxgen.torch.left_alone(model) lists them all"]
    title = f"ptxgen left {len(reasons)} of the model's modules to PyTorch:"
    warnings.warn("\n".join([title, *lines]), stacklevel=3)


def accelerate(model: M, example: Any = None, *, fold: bool = False, tune: bool = False) -> M:
    """Routes the model's convolution and upsampling modules through ptxgen, in place.

    Parameters, `state_dict`, hooks and attributes stay as they are. A warning names the modules
    that stay with PyTorch, and why.

    `example` is an input, or a tuple of arguments. With one, kernels for its sizes are compiled
    now, on all cores, and if the model is in training mode so are those of its gradients. `tune`
    also times each layer's candidates.

    With `fold`, a convolution's kernel also does the batch norm, residual addition and activation
    that follow it, whenever the model is in eval mode and gradients are off. Results follow later
    changes of the parameters; after one that PyTorch does not count, such as a write through
    `.data`, call `model.eval()`.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module")
    if tune and example is None:
        raise ValueError("tune needs an example input")
    reasons = {module: reason for module in model.modules() if (reason := _route(module))}
    reasons |= _fold_all(model) if fold else {}
    vars(model)["_ptxgen_left_alone"] = {
        name: reasons[module] for name, module in model.named_modules() if module in reasons
    }
    if reasons:
        _warn(left_alone(model))
    if example is not None:
        with _plans.recording() as recorded, _leaving_no_trace(model):
            _rehearse(model, example)
        _plans.compile_all(recorded, tune)
    return model


def left_alone(model: nn.Module) -> dict[str, str]:
    """The names of the modules that `accelerate(model)` did not route or fold, with its reasons."""
    if "_ptxgen_left_alone" not in vars(model):
        raise ValueError("this model has not been through accelerate")
    return dict(vars(model)["_ptxgen_left_alone"])
