"""A cached property for objects that one thread owns."""

import functools
from typing import TYPE_CHECKING, Any


class _Unlocked(functools.cached_property[Any]):
    """Python 3.11 takes one lock for all instances, so two batches could not be collated at once."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.attrname] = self.func(instance)
        return value


if TYPE_CHECKING:
    from functools import cached_property
else:
    cached_property = _Unlocked

__all__ = ["cached_property"]
