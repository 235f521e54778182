from collections.abc import Sequence
from os import PathLike
from typing import Any, overload

VERSION: str
PACKED_LAYOUT_VERSION: int
SCHEMES: dict[str, tuple[dict[str, Any], dict[str, Any]]]

class Error(RuntimeError):
    """Something failed: a device, a library, the file system."""

class InputError(Error, ValueError):
    """An argument or a file breaks a rule."""

class Unsupported(Error):
    """The call is valid, but cannot be served."""

class Device:
    @property
    def id(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def compute_units(self) -> int: ...
    @property
    def chiplets(self) -> int: ...
    @property
    def memory_bytes(self) -> int: ...

def devices() -> list[Device]: ...
def find_device(id: str = "auto") -> Device: ...
def cpu_device(threads: int, /) -> Device: ...
def cpu_threads() -> int: ...
def synchronize(device: Device, /) -> None: ...

class TableRow:
    device: str
    key: str
    m: int
    m_min: int
    m_max: int
    solution: str
    us: float
    baseline_us: float

class Table:
    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, other: Table, /) -> None: ...
    @staticmethod
    def load(path: str | PathLike[str]) -> Table: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def add(self, row: TableRow) -> None: ...
    def rows(self) -> list[TableRow]: ...
    def __len__(self) -> int: ...

class TableCounts:
    @property
    def hits(self) -> int: ...
    @property
    def misses(self) -> int: ...
    @property
    def passed_over(self) -> int: ...

def table_counts() -> TableCounts: ...

class Matrix:
    def __init__(
        self, type: str, order: str, ld: int, batch_stride: int = 0, alignment: int = 16
    ) -> None: ...

class ScaleShape:
    def __init__(
        self, type: str, rows: int, columns: int, row_stride: int, column_stride: int, /
    ) -> None: ...

class Problem:
    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        a: Matrix,
        b: Matrix,
        d: Matrix,
        batch: int = 1,
        c: Matrix | None = None,
        a_scales: ScaleShape | None = None,
        b_scales: ScaleShape | None = None,
        bias_type: str | None = None,
        activation: str = "none",
        fast_accum: bool = False,
        tf32: bool = False,
        batch_invariant: bool = False,
        constant_weights: bool = False,
        c_is_residual: bool = False,
        gain_type: str | None = None,
        quantize_x: str | None = None,
        static_scale: bool = False,
        has_zero_points: bool = False,
    ) -> None: ...

def make_problem(
    m: int, n: int, k: int, precision: str, static_scale: bool = False, b_scales: Scales | None = None
) -> Problem: ...

class Scales:
    def __init__(
        self,
        kind: str = "none",
        order: str = "row_major",
        ld: int = 0,
        batch_stride: int = 0,
        type: str = "f32",
        has_zero_points: bool = False,
    ) -> None: ...

class Experts:
    def __init__(
        self,
        top: int,
        mapped_ids: int,
        wide_ids: bool,
        router_type: str,
        weight_on_input: bool,
        activation: str,
        interleaved: bool,
        down: Matrix,
        down_scales: Scales,
        has_down_bias: bool,
        static_scale: bool,
    ) -> None: ...

def expert_activation_is_gated(activation: str, /) -> bool: ...
def grouped_problem(
    grouping: str,
    m: int,
    n: int,
    k: int,
    batch: int,
    a: Matrix,
    b: Matrix,
    d: Matrix,
    a_scales: Scales,
    b_scales: Scales,
    has_bias: bool,
    bias_type: str,
    bias_batch_stride: int,
    activation: str,
    fast_accum: bool,
    tf32: bool,
    batch_invariant: bool,
    constant_weights: bool,
    quantize_x: str | None,
    static_scale: bool,
    experts: Experts | None,
) -> Problem: ...

class Plan:
    def __init__(
        self, problem: Problem, device: Device, table: Table | None, stream_k: bool | None
    ) -> None: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def solution(self) -> str: ...

class Scalars:
    def __init__(
        self,
        norm_eps: float = ...,
        gain_offset: float = ...,
        gate_slope: float = ...,
        gate_limit: float = ...,
        up_offset: float = ...,
    ) -> None: ...

class Launch:
    def __init__(
        self, plan: Plan, operands: Sequence[str], scalars: Scalars, tails: Sequence[tuple[str, str, int]], /
    ) -> None: ...
    def run(self, addresses: list[int], alpha: float, beta: float, scratch: int, stream: int, /) -> None: ...

def packed_bytes(problem: Problem, device: Device, /) -> int: ...
def pack(problem: Problem, plain: int, packed: int, device: Device, stream: int, /) -> None: ...
def unpack(problem: Problem, packed: int, plain: int, device: Device, stream: int, /) -> None: ...
def quantize(
    problem: Problem,
    weights: bool,
    values: int,
    layout: Matrix,
    data: int,
    scales: int,
    zero_points: int,
    global_scale: int,
    global_scale_is_given: bool,
    device: Device,
    stream: int,
    /,
) -> None: ...
def silu_and_mul(
    type: str,
    rows: int,
    columns: int,
    source: int,
    ld: int,
    out: int,
    out_ld: int,
    device: Device,
    stream: int,
    /,
) -> None: ...

class RmsNorm:
    def __init__(
        self,
        rows: int,
        columns: int,
        type: str,
        x_ld: int,
        residual_ld: int,
        gain_type: str,
        eps: float,
        gain_offset: float,
        quantize: str | None,
        static_scale: bool,
    ) -> None: ...
    def run(
        self,
        x: int,
        gain: int,
        residual: int,
        sum: int,
        data: int,
        scales: int,
        global_scale: int,
        is_given: bool,
        device: Device,
        stream: int,
        /,
    ) -> None: ...

class View:
    def __init__(self, capsule: object, /) -> None: ...
    def describe(self) -> tuple[int, tuple[int, ...], tuple[int, ...], tuple[int, int, int]]: ...

def is_writable(capsule: object, /) -> bool: ...
def allocate(
    device: Device, size: int, shape: Sequence[int], type: Sequence[int], place: Sequence[int], /
) -> object: ...
