"""The names of tritonBLAS, old and new, so that only the import changes: `from gemmsmith import tritonblas`.

Arguments that steer Triton's kernels are accepted and ignored: the model or a table makes those choices.
"""

import re
from collections.abc import Sequence

from . import _core, _functions
from ._core import InputError
from ._launch.planning import make_plan
from ._launch.types import FOUR_BIT, TYPES, DType, Tensor, type_of

_PANEL_BYTES = 128


class OrigamiMatmulSelector:
    """The kernel that gemmsmith chooses for a dense product whose weights are contiguous along K."""

    waves_per_eu = 0

    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        a_dtype: DType,
        b_dtype: DType,
        out_dtype: DType,
        device: object = "auto",
        mx_block_size: int = 0,
        streamk: bool | None = None,
        total_cus: int | None = None,
        active_cus: int | None = None,
        num_stages: int = 2,
    ) -> None:
        self.m, self.n, self.k = m, n, k
        self._device = _find_device(device)
        a, b = ("e2m1" if mx_block_size else _element_type(dtype) for dtype in (a_dtype, b_dtype))
        if a == "e2m1":
            problem = _core.make_problem(m, n, k, "mxfp4")
        else:
            d = _core.Matrix(type_of(out_dtype), "row_major", n)
            problem = _core.Problem(
                m, n, k, _core.Matrix(a, "row_major", k), _core.Matrix(b, "col_major", k), d
            )
        self.solution = make_plan(problem, self._device, streamk).solution

        kernel, _, settings = self.solution.partition(".")[2].partition(".")
        knobs = {name: int(value) for name, value in re.findall(r"([a-z]+)(\d+)", settings)}
        panel = 2 * _PANEL_BYTES if a == "e2m1" else _PANEL_BYTES // TYPES[a].size
        # A GPU kernel's name holds its tile, and the CPU's blocks are knobs. A vendor's kernel tells neither.
        tile = re.search(r"(\d+)x(\d+)(?:x(\d+))?", kernel)
        self.block_m = int(tile[1]) if tile else knobs.get("mc", max(m, 1))
        self.block_n = int(tile[2]) if tile else knobs.get("nc", max(n, 1))
        self.block_k = int(tile[3] or panel * knobs.get("panels", 1)) if tile else knobs.get("kc", max(k, 1))
        self.group_m = knobs.get("group", 8 if tile else 1)
        self.num_stages = knobs.get("stages", 4 if tile else 1)
        self.num_sms = self._device.chiplets
        self.even_k = k % self.block_k == 0
        self.sk_grid = self._device.compute_units


class MatmulHeuristicResult(OrigamiMatmulSelector):
    """The selector's older spelling. It is for the first GPU, or the CPU where there is none."""

    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        a_dtype: DType,
        b_dtype: DType,
        c_dtype: DType,
        MI_dim: Sequence[int] | None = None,
        mx_block_size: int = 0,
        streamk: bool = True,
    ) -> None:
        super().__init__(
            m, n, k, a_dtype, b_dtype, c_dtype, "auto", mx_block_size, None if streamk else False
        )

    def get_config(self) -> tuple[int, int, int, int]:
        return self.block_m, self.block_n, self.block_k, self.group_m

    def get_grid(self) -> int:
        return self.sk_grid


def _element_type(dtype: DType) -> str:
    name = "e2m1" if dtype == "f4" else type_of(dtype)
    return "e2m1" if name in FOUR_BIT else name


def _find_device(device: object) -> _core.Device:
    """PyTorch calls AMD's GPUs cuda too."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if name.startswith("cuda") and _core.find_device().id.startswith("hip"):
        name = name.replace("cuda", "hip")
    return _core.find_device(name)


class MatmulConfig:
    """In tritonBLAS, a workspace. gemmsmith keeps its own, and its kernels leave them reset."""

    def reset(self, streamk: bool = False, work_stealing: bool = False) -> None:
        pass


def matmul_preamble(selector: OrigamiMatmulSelector, device: object = None) -> MatmulConfig:
    return MatmulConfig()


def matmul(
    a: Tensor,
    b: Tensor,
    out: Tensor | None = None,
    enable_streamk: bool | None = None,
    sk_grid: int | None = None,
    work_stealing: bool = False,
    *,
    c: Tensor | None = None,
) -> Tensor:
    """a [M, K] @ b [K, N]. `c` is the older name of `out`."""
    return _functions.matmul(a, b, c if out is None else out, enable_streamk=enable_streamk)


def addmm(
    bias: Tensor,
    a: Tensor,
    b: Tensor,
    out: Tensor | None = None,
    enable_streamk: bool | None = None,
    sk_grid: int | None = None,
    work_stealing: bool = False,
) -> Tensor:
    """a @ b + bias [N]."""
    return _functions.matmul(a, b, out, bias=bias, enable_streamk=enable_streamk)


def matmul_a8w8(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    c: Tensor,
    enable_streamk: bool | None = None,
    work_stealing: bool = False,
    sk_grid: int | None = None,
) -> Tensor:
    """c = (a [M, K] @ b [K, N]) * a_scale [M] * b_scale [N], for INT8 or FP8."""
    return _functions.linear(a, b.T, x_scale=a_scale, w_scale=b_scale, out=c, enable_streamk=enable_streamk)


def matmul_fp4(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    a_scales: Tensor,
    b_scales: Tensor,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    group_size_m: int = 8,
    num_warps: int = 8,
    num_stages: int = 2,
) -> Tensor:
    """MXFP4: a is [M, K/2] and b is [N, K/2], with plain scales [M, K/32] and [N, K/32]."""
    return _functions.linear(a, b, x_scale=a_scales, w_scale=b_scales, out=c)


def _stream_k_of(
    a: Tensor,
    b: Tensor,
    selector: OrigamiMatmulSelector,
    config: MatmulConfig | bool | None,
    enable: bool | None,
) -> bool | None:
    """Checks the selector. Before there was a `config`, `enable_streamk` stood in its place."""
    if tuple(a.shape) != (selector.m, selector.k) or tuple(b.shape) != (selector.k, selector.n):
        raise InputError(
            f"a has shape {list(a.shape)} and b has shape {list(b.shape)}, but the selector is for "
            f"[{selector.m}, {selector.k}] and [{selector.k}, {selector.n}]"
        )
    return config if isinstance(config, bool) else enable


def matmul_lt(
    a: Tensor,
    b: Tensor,
    c: Tensor,
    selector: OrigamiMatmulSelector,
    config: MatmulConfig | bool | None = None,
    enable_streamk: bool | None = None,
    work_stealing: bool = False,
) -> Tensor:
    return matmul(a, b, c, _stream_k_of(a, b, selector, config, enable_streamk))


def matmul_a8w8_lt(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    c: Tensor,
    selector: OrigamiMatmulSelector,
    config: MatmulConfig | bool | None = None,
    enable_streamk: bool | None = None,
    work_stealing: bool = False,
) -> Tensor:
    return matmul_a8w8(a, b, a_scale, b_scale, c, _stream_k_of(a, b, selector, config, enable_streamk))
