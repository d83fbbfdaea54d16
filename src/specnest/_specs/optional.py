"""An entry of a mapping that a value may lack."""

from typing import Any, NoReturn

from specnest._base.tracing import skip_autograph
from specnest._nest.tree import MayBeAbsent
from specnest._plan.frozen import plan_of
from specnest._plan.plan import Plan, build
from specnest._specs.boxed import meaning_of


class OptionalSpec(MayBeAbsent):
    """An entry of a mapping that may be absent, as an agent that has left.

    Samples and zeros have it. The other operations go by what a value has, and `pad` fills it in.

    Args:
        nest: The entry's nest of specs.

    Example:
        >>> agents = {"ann": sn.Spec((), "int8"), "bo": sn.OptionalSpec(sn.Spec((), "int8"))}
        >>> sn.conforms({"ann": 1}, agents), sn.conforms({"bo": 1}, agents)
        (True, False)
    """

    __slots__ = ("_plan",)
    _plan: Plan

    @skip_autograph
    def __init__(self, nest: object) -> None:
        plan = nest._plan if isinstance(nest, OptionalSpec) else plan_of(nest)
        object.__setattr__(self, "_plan", plan)

    @property
    def nest(self) -> Any:
        """A plain copy of the entry's specs."""
        return build(self._plan, self._plan.specs)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("an OptionalSpec is immutable")

    __delattr__ = __setattr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OptionalSpec) and meaning_of(self._plan) == meaning_of(other._plan)

    def __hash__(self) -> int:
        return hash(meaning_of(self._plan))

    def __repr__(self) -> str:
        return f"OptionalSpec({self.nest!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return OptionalSpec, (self.nest,)


OptionalSpec.__module__ = "specnest"
