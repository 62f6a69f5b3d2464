"""What `triton.language` gives to the Python around a kernel: types, constants and names."""

import operator
from collections.abc import Callable
from typing import Any


class dtype:
    """`name` is the one in Triton's signatures, but that integers are "int32" and "uint8"."""

    def __init__(self, name: str):
        self.name = name
        self.primitive_bitwidth = 8 if name.startswith("fp8") else int(name.lstrip("uintbfp"))
        self.itemsize = self.primitive_bitwidth // 8

    @property
    def scalar(self) -> "dtype":
        return self

    def is_floating(self) -> bool:
        return self.name.startswith(("fp", "bf"))

    def is_int(self) -> bool:
        return not self.is_floating()

    def is_int_signed(self) -> bool:
        return self.name.startswith("int") and not self.is_bool()

    def is_int_unsigned(self) -> bool:
        return self.is_int() and not self.is_int_signed()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_ptr(self) -> bool:
        return False

    def __getattr__(self, name: str) -> Callable[[], bool]:
        """is_fp32(), is_int8() and their like."""
        if name.startswith(("is_fp", "is_bf", "is_int", "is_uint")):
            return lambda: self.name == name.removeprefix("is_")
        raise AttributeError(name)

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.name.replace('fp', 'float').replace('bf', 'bfloat')}"


class pointer_type:
    """For annotations, which change nothing: a pointer's type is its tensor's."""

    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False):
        self.element_ty = element_ty


class constexpr:
    """An annotation, and a value that is known when a kernel is compiled."""

    def __init__(self, value: Any):
        self.value = unwrap(value)

    def __class_getitem__(cls, _type: object) -> type["constexpr"]:
        return cls

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __neg__(self) -> "constexpr":
        return constexpr(-self.value)

    def __iter__(self) -> Any:
        return iter(self.value)

    def __getitem__(self, index: Any) -> Any:
        return self.value[unwrap(index)]


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def _forward(name: str, is_reflected: bool) -> Callable[[constexpr, Any], constexpr]:
    function = getattr(operator, f"__{name}__")

    def method(self: constexpr, other: Any) -> constexpr:
        operands = (self.value, unwrap(other))
        return constexpr(function(*(operands[::-1] if is_reflected else operands)))

    return method


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(constexpr, f"__{_name}__", _forward(_name, False))
for _name in (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"),
    *("and", "or", "xor", "lshift", "rshift"),
):
    setattr(constexpr, f"__{_name}__", _forward(_name, False))
    setattr(constexpr, f"__r{_name}__", _forward(_name, True))


class Builtin:
    """A member of `triton.language`, which means something only inside a kernel."""

    def __init__(self, full_name: str):
        self.full_name = full_name

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        raise RuntimeError(f"{self.full_name} can be called only inside a @triton.jit function")

    def __getattr__(self, name: str) -> "Builtin":
        """Such as tl.PropagateNan.ALL."""
        if not name.isupper():
            raise AttributeError(name)
        return Builtin(f"{self.full_name}.{name}")

    def __or__(self, _other: object) -> "Builtin":
        """In annotations: `tl.tensor | None`."""
        return self

    def __repr__(self) -> str:
        return self.full_name
