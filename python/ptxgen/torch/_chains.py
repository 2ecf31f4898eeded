"""Finding, in a traced graph, the operations after a convolution that its kernel can do too."""

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from ptxgen._problems import Epilogue
from ptxgen.torch._conv import output_shape
from ptxgen.torch._dispatch import autocast_dtype
from ptxgen.torch._fused import run_fused
from ptxgen.torch._modules import RoutedConv

Activation = tuple[str, float]
_UNUSED_SLOPE = Epilogue().negative_slope

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)
_IDENTITIES = (nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d)

# Other libraries' classes, by name. timm's norm goes on to call its children.
_FOREIGN_NORMS = ("torchvision.ops.misc.FrozenBatchNorm2d", "timm.layers.norm_act.BatchNormAct2d")
_FOREIGN_IDENTITIES = (
    "torchvision.ops.stochastic_depth.StochasticDepth",
    "timm.layers.drop.DropPath",
)

# A module's class, a function, or a method's name.
_ACTIVATIONS: dict[object, str] = {
    **dict.fromkeys((nn.ReLU, F.relu, torch.relu, torch.relu_, "relu", "relu_"), "relu"),
    **dict.fromkeys((nn.ReLU6, F.relu6), "relu6"),
    **dict.fromkeys((nn.LeakyReLU, F.leaky_relu), "leaky_relu"),
    **dict.fromkeys((nn.Hardswish, F.hardswish), "hardswish"),
    **dict.fromkeys((nn.SiLU, F.silu), "silu"),
    **dict.fromkeys((nn.GELU, F.gelu), "gelu"),
}
_ADDITIONS = (operator.add, torch.add, "add")
_ADDITIONS_IN_PLACE = (operator.iadd, "add_")


def _full_name(module: nn.Module) -> str:
    return f"{type(module).__module__}.{type(module).__qualname__}"


def is_norm(module: nn.Module | None) -> bool:
    """Whether, in eval mode, the module only scales and shifts each channel."""
    if module is None or getattr(module, "running_var", None) is None:
        return False
    return type(module) in _NORMS or _full_name(module) in _FOREIGN_NORMS


def _is_identity(module: nn.Module) -> bool:
    return type(module) in _IDENTITIES or _full_name(module) in _FOREIGN_IDENTITIES


@dataclass
class Chain:
    """Nodes that follow one another, each the only user of the one before. Nothing happens between
    them, so one call can stand in their place, whatever else in the graph works in place."""

    root: nn.Module
    nodes: list[fx.Node]
    fresh: Container[fx.Node]  # results that are no view of anything
    norm: fx.Node | None = None
    residual: fx.Node | None = None
    epilogue: Epilogue = field(default_factory=Epilogue)
    in_place: bool = False  # whether the residual is added to the chain's own tensor

    def module_of(self, node: fx.Node) -> nn.Module | None:
        return self.root.get_submodule(str(node.target)) if node.op == "call_module" else None

    def modules(self) -> list[nn.Module]:
        called = (module for module in map(self.module_of, self.nodes) if module is not None)
        return [each for module in called for each in module.modules()]

    def extend(self) -> bool:
        last, node = self.nodes[-1], self.nodes[-1].next
        if list(last.users) != [node] or not self._absorb(last, node):
            return False
        self.nodes.append(node)
        return True

    def _absorb(self, last: fx.Node, node: fx.Node) -> bool:
        module = self.module_of(node)
        if module is None and node.target in _ADDITIONS + _ADDITIONS_IN_PLACE:
            return self._absorb_addition(last, node)
        if node.args[:1] != (last,) or node.all_input_nodes != [last]:
            return False
        if module is None:
            return self._absorb_activation(node.target, node.kwargs) if not node.args[1:] else False
        if "forward" in vars(module):
            return False
        if is_norm(module):
            return self._absorb_norm(node, module)
        return _is_identity(module) or self._absorb_activation(type(module), vars(module))

    def _absorb_norm(self, node: fx.Node, norm: nn.Module) -> bool:
        after = [child for child in norm.children() if not _is_identity(child)]
        if self.norm or self.residual or self.epilogue.activation != "none" or len(after) > 1:
            return False
        if after and not self._absorb_activation(type(after[0]), vars(after[0])):
            return False
        self.norm = node
        return True

    def _absorb_activation(self, kind: object, settings: Any) -> bool:
        if kind not in _ACTIVATIONS or self.epilogue.activation != "none":
            return False
        name = "gelu_tanh" if settings.get("approximate") == "tanh" else _ACTIVATIONS[kind]
        self.epilogue = Epilogue(name, float(settings.get("negative_slope", _UNUSED_SLOPE)))
        return True

    def _absorb_addition(self, last: fx.Node, node: fx.Node) -> bool:
        if self.residual or node.kwargs or len(node.args) != 2:
            return False
        other = node.args[1] if node.args[0] is last else node.args[0]
        if not isinstance(other, fx.Node) or other is last:
            return False
        is_in_place = node.target in _ADDITIONS_IN_PLACE
        overwrites_other = is_in_place and node.args[0] is other
        if overwrites_other and (other not in self.fresh or len(other.users) > 1):
            return False
        self.residual, self.in_place = other, is_in_place and not overwrites_other
        self.epilogue = self.epilogue._replace(residual_last=self.epilogue.activation != "none")
        return True


def find_chains(root: nn.Module, graph: fx.Graph) -> list[Chain]:
    chains: list[Chain] = []
    for node in graph.find_nodes(op="call_module"):
        conv = root.get_submodule(node.target)
        if isinstance(conv, RoutedConv) and len(node.args) == 1 and not node.kwargs:
            chain = Chain(root, [node], [earlier.nodes[-1] for earlier in chains])
            while chain.extend():
                pass
            if chain.norm or chain.residual or chain.epilogue.activation != "none":
                chains.append(chain)
    return chains


def _activation(epilogue: Epilogue) -> Callable[[Tensor], Tensor]:
    if epilogue.activation == "none":
        return lambda y: y
    if epilogue.activation == "leaky_relu":
        return lambda y: F.leaky_relu(y, epilogue.negative_slope)
    if epilogue.activation == "gelu_tanh":
        return lambda y: F.gelu(y, approximate="tanh")
    return getattr(F, epilogue.activation)


def _normalise(y: Tensor, norm: Any) -> Tensor:
    return F.batch_norm(
        y, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps
    )


def _run_unfused(y: Tensor, residual: Any, epilogue: Epilogue, in_place: bool) -> Tensor:
    activate = _activation(epilogue)
    if residual is None:
        return activate(y)
    add: Callable[[Any, Any], Tensor] = operator.iadd if in_place else operator.add
    return add(activate(y), residual) if epilogue.residual_last else activate(add(y, residual))


def _fits(residual: Any, x: Tensor, shape: tuple[int, ...]) -> bool:
    """Otherwise the addition would broadcast, or promote a type."""
    dtype = x.dtype if x.dtype == torch.float64 else autocast_dtype(x) or x.dtype
    return (
        isinstance(residual, Tensor)
        and residual.shape == shape
        and residual.dtype == dtype
        and residual.device == x.device
    )


def run_chain(
    conv: RoutedConv, norm: Any, x: Tensor, residual: Any, epilogue: Epilogue, in_place: bool
) -> Tensor:
    layer = conv.layer(x, norm)
    if layer is None:
        y = conv(x) if norm is None else _normalise(conv(x), norm)
    elif residual is None or _fits(residual, x, output_shape(x, conv.weight, layer.geometry)):
        return run_fused(layer, x, residual, epilogue)
    else:
        y = run_fused(layer, x, None, Epilogue())
    return _run_unfused(y, residual, epilogue, in_place)


def replace_chain(graph: fx.Graph, chain: Chain, replaced: dict[fx.Node, fx.Node]) -> None:
    """`replaced` maps the ends of earlier chains to what stands for them now."""
    conv, end = chain.nodes[0], chain.nodes[-1]
    residual = replaced.get(chain.residual, chain.residual) if chain.residual else None
    with graph.inserting_before(conv):
        modules = [
            node and graph.create_node("get_attr", node.target) for node in (conv, chain.norm)
        ]
        arguments = (*modules, conv.args[0], residual, chain.epilogue, chain.in_place)
        replaced[end] = graph.call_function(run_chain, arguments)
    end.replace_all_uses_with(replaced[end])
    for node in reversed(chain.nodes):
        graph.erase_node(node)
