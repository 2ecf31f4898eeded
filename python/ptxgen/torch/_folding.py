"""Giving a module a second forward method, for inference, in which chains run as one kernel.

Each module is traced by itself. Tracing looks into `Sequential` children and takes all others as
opaque, so code that cannot be traced costs only the chains in its own method.
"""

import contextlib
import copy
import inspect
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from ptxgen.torch._chains import find_chains, is_norm, replace_chain
from ptxgen.torch._grafting import Graft, add_graft, keeps_methods, original_class


class UntraceableError(Exception):
    pass


class _Proxy(fx.Proxy):
    """PyTorch's own records `a += b` as `a = a + b`, which other views of `a` would not see."""

    def _in_place(self, operation: Callable[..., Any], *others: Any) -> Any:
        return self.tracer.create_proxy("call_function", operation, (self, *others), {})

    def __iadd__(self, other: Any) -> Any:
        return self._in_place(operator.iadd, other)

    def __isub__(self, other: Any) -> Any:
        return self._in_place(operator.isub, other)

    def __imul__(self, other: Any) -> Any:
        return self._in_place(operator.imul, other)

    def __itruediv__(self, other: Any) -> Any:
        return self._in_place(operator.itruediv, other)


def is_sequence(module: nn.Module) -> bool:
    return keeps_methods(module, nn.Sequential, "forward")


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self) -> None:
        super().__init__()
        self.inlined: list[nn.Module] = []

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if not is_sequence(m):
            return self.create_proxy("call_module", self.path_of_module(m), args, kwargs)
        self.inlined.append(m)
        return nn.Sequential.forward(m, *args, **kwargs)  # type: ignore[arg-type]

    def create_args_for_root(self, root_fn: Any, is_module: bool, concrete_args: Any = None) -> Any:
        """Calls the original method with one tensor, and the defaults of its other parameters."""
        x = self.create_proxy("placeholder", "x", (), {})
        return original_class(self.root).forward, [self.root, x]


def _attributes(module: nn.Module) -> dict[str, Any]:
    """Lists and dicts are copies, so that changes to them show."""
    return {k: copy.copy(v) if type(v) in (list, dict) else v for k, v in vars(module).items()}


def _fingerprint(value: Any) -> object:
    if type(value) is dict:
        return [(key, _fingerprint(each)) for key, each in value.items()]
    return list(map(id, value)) if type(value) is list else id(value)


def _check_method(module: nn.Module) -> None:
    if "forward" in vars(module):
        raise UntraceableError("it is an attribute of the module")
    method = original_class(module).forward
    try:
        inspect.signature(method).bind(module, None)
    except TypeError:
        raise UntraceableError("it does not take one tensor") from None
    if {"isinstance", "is_tensor"} & set(inspect.unwrap(method).__code__.co_names):
        raise UntraceableError("it tests types, and would take the wrong branch")


def _trace(module: nn.Module) -> tuple[fx.Graph, list[nn.Module]]:
    """Traces a stand-in in eval mode. Also gives the sequences that were looked into."""
    stand_in = object.__new__(type(module))
    vars(stand_in).update(_attributes(module), training=False)
    before, tracer = _fingerprint(vars(stand_in)), _Tracer()
    try:
        with torch.no_grad():
            graph = tracer.trace(stand_in)
    except Exception as error:
        raise UntraceableError(f"{type(error).__name__}: {error}") from error
    if _fingerprint(vars(stand_in)) != before:
        raise UntraceableError("it sets attributes, or makes a tensor that is not from its input")
    return graph, tracer.inlined


def _compile(graph: fx.Graph) -> Callable[[nn.Module, Tensor], Any]:
    """A GraphModule would hold its own references to the parameters, and miss new ones."""
    code = graph.python_code("self")
    names = dict(code.globals)
    exec(code.src, names)
    return names["forward"]


def _holders(root: nn.Module, graph: fx.Graph) -> list[nn.Module]:
    """The modules between the root and those that it calls, such as a list that it loops over."""
    paths: set[str] = set()
    for node in graph.find_nodes(op="call_module"):
        names = node.target.split(".")
        paths.update(".".join(names[:depth]) for depth in range(1, len(names)))
    return [root.get_submodule(path) for path in paths]


class Program:
    """A module's forward method with its chains fused, and what was assumed in making it."""

    def __init__(self, module: nn.Module) -> None:
        _check_method(module)
        graph, self.inlined = _trace(module)
        chains = find_chains(module, graph)
        self.absorbed = [each for chain in chains for each in chain.modules()]
        self._norms = [each for each in self.absorbed if is_norm(each)]
        self._bypassed = self.inlined + self.absorbed
        watched = {*_holders(module, graph), *self._bypassed}
        self._families = [(each, list(each._modules.values())) for each in watched]
        self._children = list(module._modules.values())
        replaced: dict[fx.Node, fx.Node] = {}
        for chain in chains:
            replace_chain(graph, chain, replaced)
        self.run = _compile(graph)

    def holds_for(self, module: nn.Module) -> bool:
        """Whether the modules are still in their places, and those that it bypasses are in eval
        mode, with their statistics and with no hooks."""
        for each in self._bypassed:
            if each.training or each._forward_hooks or each._forward_pre_hooks:
                return False
        for each in self._norms:
            if each._buffers.get("running_var") is None:
                return False
        for each, children in self._families:
            if not _has_children(each, children):
                return False
        return not module.training and _has_children(module, self._children)


def _has_children(module: nn.Module, children: list[nn.Module | None]) -> bool:
    now = module._modules.values()
    return len(now) == len(children) and all(map(operator.is_, now, children))


class Folded(Graft):
    folded_program: Program | None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        program = self.folded_program
        takes_call = len(args) == 1 and not kwargs and isinstance(args[0], Tensor)
        if program and takes_call and not torch.is_grad_enabled() and program.holds_for(self):
            return program.run(self, args[0])
        return super().forward(*args, **kwargs)

    def __getstate__(self) -> Any:
        return super().__getstate__() | {"folded_program": None}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        with contextlib.suppress(UntraceableError):
            self.folded_program = Program(self)


def fold(module: nn.Module) -> Program:
    """Raises UntraceableError with the reason."""
    if isinstance(module, Folded):
        module.folded_program = None
    program = Program(module)
    if program.absorbed:
        add_graft(module, Folded)
        vars(module)["folded_program"] = program
    return program
