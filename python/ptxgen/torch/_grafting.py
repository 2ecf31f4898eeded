"""Changing how a module runs while it stays the same object, with the same name and state."""

import functools
from typing import Any

from torch import nn
from torch.nn.utils import parametrize


class Graft(nn.Module):
    """A base for methods that go in front of those of a module's own class."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """The class is made at run time, so pickle cannot find it by name."""
        return _new_grafted, type(self).__bases__, self.__getstate__()


@functools.cache
def _grafted_class(graft: type, original: type) -> type[Graft]:
    names = {"__module__": original.__module__, "__qualname__": original.__qualname__}
    return type(original.__name__, (graft, original), names)


def _new_grafted(graft: type, original: type) -> Graft:
    return object.__new__(_grafted_class(graft, original))


def add_graft(module: nn.Module, graft: type) -> None:
    own = type(module)
    if not issubclass(own, graft):
        module.__class__ = _grafted_class(graft, parametrize.type_before_parametrizations(module))
        if parametrize.is_parametrized(module):  # Its class must stay the outermost.
            module.__class__ = type(own.__name__, (type(module),), dict(vars(own)))


def original_class(module: nn.Module) -> type[nn.Module]:
    own = parametrize.type_before_parametrizations(module)
    return own.__bases__[1] if issubclass(own, Graft) else own


def keeps_methods(module: nn.Module, base: type[nn.Module], *methods: str) -> bool:
    """Whether the module is a `base` that has replaced none of these methods."""
    own = original_class(module)
    return issubclass(own, base) and all(
        getattr(own, name) is getattr(base, name) and name not in vars(module) for name in methods
    )
