"""Tells from a tensor's shape and type which scaling it stands for, where each group has its own scales."""

from math import prod
from typing import NamedTuple

from .._core import InputError
from .layouts import Layout, Shape
from .schemes import INT4_ENCODINGS, SCHEMES, Encoding
from .types import FLOATS, FOUR_BIT, TYPES


class Reading(NamedTuple):
    """One way to take a tensor of scales: its axes as those of the groups, of the rows and of K."""

    encoding: Encoding
    batch: Shape
    rows: Shape
    columns: Shape


def _encodings(code_type: str, weights: bool) -> list[Encoding]:
    """Those that such codes can have, the coarsest first."""
    every = {each.scaling: each for scheme in SCHEMES.values() if (each := scheme[weights])}
    if code_type in FOUR_BIT:
        int4 = INT4_ENCODINGS.values() if weights and code_type == "u8" else ()
        return [*(each for each in every.values() if each.code_type == "e2m1"), *int4]
    own = [each for each in every.values() if each.code_storage != "u8"]
    return [each for each in own if not each.block_k] if code_type == "i8" else own


def _spellings(encoding: Encoding, batch: Shape, rows: Shape, columns: Shape) -> list[Shape]:
    if encoding.block_k:
        return [batch + rows + columns]
    if encoding.block_rows:
        return [batch + rows + (1,), batch + rows, *([(*batch, 1, *rows)] if batch else [])]
    return [(*batch, 1), batch, (*batch, 1, 1)]


def readings(
    name: str, scales: Layout, code_type: str, batch: Shape, lines: Shape, k: int, *, halves: bool = False
) -> dict[str, Reading]:
    """By the scaling's name, the coarsest first. Small sizes make several coincide."""
    if TYPES[code_type].size > 1:
        raise InputError(f"{name} is given, but {TYPES[code_type].name} takes no scales")
    found, expected = {}, []
    for encoding in _encodings(code_type, name != "x_scale"):
        shape = encoding.shapes((*lines, k), halves)[1]
        spellings = _spellings(encoding, batch, shape[:-1], shape[-1:])
        expected.append(f"{TYPES[encoding.scale_storage].name} {list(spellings[0])} ({encoding.scaling})")
        # Where 16 bits will not do, the library says so.
        are_floats = scales.type in FLOATS and encoding.scale_type in FLOATS and name != "x_scale"
        if not are_floats and scales.type not in (encoding.scale_type, encoding.scale_storage):
            continue
        if not encoding.block_rows and prod(scales.shape) == 1:
            found[encoding.scaling] = Reading(encoding, (), (), scales.shape)
        elif scales.shape in spellings and encoding.block_k:
            found[encoding.scaling] = Reading(encoding, batch, shape[:-1], shape[-1:])
        elif scales.shape in spellings:
            found[encoding.scaling] = Reading(encoding, batch, (), scales.shape[len(batch) :])
    if not found:
        hint = "; the gate and the up projection share no block (quantize has gated=True)" if halves else ""
        raise InputError(
            f"{name} is {TYPES[scales.type].name} {list(scales.shape)}, but must be "
            f"{' or '.join(expected)}{hint}"
        )
    return found
