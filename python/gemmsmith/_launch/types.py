"""Element types, under the C++ library's names and the array libraries'."""

from typing import Any, NamedTuple, TypeAlias

Tensor: TypeAlias = Any
"""A tensor of PyTorch, NumPy, CuPy, or any library that speaks DLPack."""

Tensors: TypeAlias = dict[str, Tensor]
"""Those that a call was given, by the names of its arguments. `out` comes last."""

DType: TypeAlias = Any
"""A dtype of one of those libraries, or its name."""


class ElementType(NamedTuple):
    name: str  # In PyTorch, NumPy and ml_dtypes.
    size: int  # In bytes.
    dlpack: tuple[int, int, int]  # The code, the bits and the lanes.


# An element of "e2m1" is a byte with two numbers. "u8" holds the same, or e8m0 scales.
TYPES = {
    "f64": ElementType("float64", 8, (2, 64, 1)),
    "f32": ElementType("float32", 4, (2, 32, 1)),
    "f16": ElementType("float16", 2, (2, 16, 1)),
    "bf16": ElementType("bfloat16", 2, (4, 16, 1)),
    "e4m3": ElementType("float8_e4m3fn", 1, (10, 8, 1)),
    "e4m3_fnuz": ElementType("float8_e4m3fnuz", 1, (11, 8, 1)),
    "e5m2": ElementType("float8_e5m2", 1, (12, 8, 1)),
    "e5m2_fnuz": ElementType("float8_e5m2fnuz", 1, (13, 8, 1)),
    "e8m0": ElementType("float8_e8m0fnu", 1, (14, 8, 1)),
    "e2m1": ElementType("float4_e2m1fn_x2", 1, (17, 4, 2)),
    "i8": ElementType("int8", 1, (0, 8, 1)),
    "i32": ElementType("int32", 4, (0, 32, 1)),
    "i64": ElementType("int64", 8, (0, 64, 1)),
    "u8": ElementType("uint8", 1, (1, 8, 1)),
}
FOUR_BIT = ("u8", "e2m1")
FLOATS = ("f32", "f16", "bf16")
_BY_NAME = {each.name: short for short, each in TYPES.items()} | {short: short for short in TYPES}


def is_int4(codes: str, scales: str | None) -> bool:
    """Bytes hold INT4 beside floating-point scales, and e2m1 beside those of one byte."""
    return codes == "u8" and scales in FLOATS


def type_of(dtype: DType) -> str:
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in _BY_NAME:
        raise unknown_type(dtype)
    return _BY_NAME[name]


def unknown_type(dtype: DType) -> TypeError:
    return TypeError(f"the dtype {dtype} is none of {', '.join(each.name for each in TYPES.values())}")


def promoted(first: str, second: str) -> str:
    """The narrowest type that holds both of these, if they are floating-point types of 16 bits or more."""
    return "f32" if first != second and {first, second} <= {"f16", "bf16", "f32"} else first


def result_type(first: str, scaled: bool, of_quantized: str) -> str:
    """The type of a product whose first input has this type, unless the caller asks for another."""
    if TYPES[first].size > 1:
        return first
    return "i32" if first == "i8" and not scaled else of_quantized
