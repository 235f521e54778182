"""PyTorch's views, transforms and global settings, and its allocator."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from gemmsmith import InputError, Unsupported, linear, matmul, pack, quantize, swiglu, unpack
from support import exact, expect_product, run_python, torch_on

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad  # noqa: E402

import gemmsmith.torch  # noqa: E402


@pytest.fixture
def tf32() -> Iterator[None]:
    yield
    torch.set_float32_matmul_precision("highest")


def test_negated_views(device: str) -> None:
    negated, one = torch.tensor([[1 + 2j]], device=device).conj().imag, torch.ones(1, 1, device=device)
    assert linear(negated, one) == matmul(one, negated) == unpack(pack(negated))[0] == -2
    assert linear(one, one, negated[0]) == matmul(one, one, c=negated, beta=1) == -1
    assert quantize(negated, "int8")[0] == -127
    code = one.to(torch.int8)
    assert linear(code, code, x_scale=negated, w_scale=one) == -2
    assert linear(one, 3 * one, out=negated) == 3


def test_inputs_on_meta_beside_real_ones(device: str) -> None:
    x, weight = torch.ones(2, 4, device=device), torch.ones(3, 4, device="meta", requires_grad=True)
    for call in (
        lambda: linear(x, weight),
        lambda: linear(weight, x),
        lambda: matmul(x, weight.T),
        lambda: linear(x, x, weight[0, :2]),
        lambda: linear(weight.detach(), weight.detach(), out=x.new_empty(3, 3)),
    ):
        with pytest.raises(InputError, match="meta"):
            call()


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "SiLU", "sigmoid", "swiglu"])
def test_forward_mode_and_transforms_agree_with_backward_mode(device: str, activation: str | None) -> None:
    inputs = tuple(torch.randn(shape, device=device, dtype=torch.float64) for shape in [(3, 5), (4, 5), (4,)])

    def products(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        first = linear(x, weight, bias, activation=activation, alpha=0.5)
        return first + matmul(x, weight.T, c=bias, beta=2, activation=activation)

    expected = torch.autograd.functional.jacobian(products, inputs)
    for transform in (torch.func.jacfwd, torch.func.jacrev):
        torch.testing.assert_close(transform(products, (0, 1, 2))(*inputs), expected)
    with forward_ad.dual_level():
        dual = products(forward_ad.make_dual(inputs[0], torch.ones_like(inputs[0])), *inputs[1:])
        torch.testing.assert_close(
            tuple(forward_ad.unpack_dual(dual)), (products(*inputs), expected[0].sum((2, 3)))
        )


def test_tangents_are_right_or_refused(device: str) -> None:
    x = torch.randn(2, 32, device=device)
    torch.testing.assert_close(torch.func.jacfwd(swiglu)(x), torch.autograd.functional.jacobian(swiglu, x))
    packed, (codes, scale) = pack(x), quantize(x, "int8", weight=True)
    for function in (
        lambda x: linear(x, packed),
        lambda x: linear(x, codes, w_scale=scale, quantize_x="int8"),
        lambda x: torch.ops.gemmsmith.linear(x, x),
    ):
        with pytest.raises(Unsupported, match="forward-mode"):
            torch.func.jvp(function, (x,), (x,))


def test_autocast(device: str) -> None:
    x, weight, bias = (
        torch.randn(shape, device=device, requires_grad=True) for shape in [(3, 64), (8, 64), (8,)]
    )
    with torch.autocast(device, torch.bfloat16):
        results = linear(x, weight, bias), matmul(x, weight.T, bias=bias)
        assert linear(x, weight, out_dtype=torch.float32).dtype == torch.float32
        assert linear(x.double(), weight.double()).dtype == torch.float64
        traced = torch.compile(linear, fullgraph=True, backend="eager")(x, weight, bias)
    for result in (*results, traced):
        assert result.dtype == torch.bfloat16
        expect_product(result, exact(x.bfloat16()), exact(weight.bfloat16()).T, exact(bias))
    results[0].sum().backward()
    assert weight.grad.dtype == torch.float32 and weight.grad.any()


def test_the_number_of_threads_is_followed(tmp_path: Path) -> None:
    if gemmsmith._core.cpu_device(2).compute_units < 2:
        pytest.skip("the process may use only one core")
    program = """
import os, threading, torch, gemmsmith
torch.set_num_threads(1)
a = torch.ones(512, 2048)
def count_helpers():
    before = set(os.listdir("/proc/self/task"))
    gemmsmith.linear(a, a)
    print(len(set(os.listdir("/proc/self/task")) - before), flush=True)
    # Its helpers stay its own while it lives.
    done.set()
    threading.Event().wait()
for threads in (1, 2, 1):
    torch.set_num_threads(threads)
    done = threading.Event()
    threading.Thread(target=count_helpers, daemon=True).start()
    done.wait(60)
"""
    assert run_python("-c", program, folder=tmp_path).stdout.split() == ["0", "1", "0"]


@pytest.mark.usefixtures("tf32")
def test_gpu_tf32_is_used_only_while_allowed() -> None:
    torch_on("gpu")
    x, weight = torch.full((512, 512), 1 + 2**-14, device="cuda"), torch.eye(512, device="cuda")
    for precision, expected in (("highest", x), ("high", x.round()), ("highest", x)):
        torch.set_float32_matmul_precision(precision)
        assert torch.equal(linear(x, weight), expected)


def test_gpu_nvfp4_cannot_check_its_range_in_a_graph() -> None:
    torch_on("gpu")
    x = torch.ones(2, 32, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(InputError, match="cannot be captured"):
        quantize(x + x, "nvfp4")


def test_gpu_calls_run_while_pytorchs_cache_holds_all_memory(tmp_path: Path) -> None:
    torch_on("gpu")
    program = """
import torch, gemmsmith
x, weight = (torch.ones(rows, 2047, device="cuda").half() for rows in (512, 4096))
long = torch.ones(320, 32768, device="cuda").bfloat16()
x @ weight.T, long.float() @ long.float().T, x.mean().item()
hoard = []
for size in (1 << 30, 1 << 25, 1 << 21):
    while torch.cuda.mem_get_info()[0] >= size + (24 << 20):
        hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
del hoard
results = gemmsmith.linear(x, weight), gemmsmith.linear(long, long, enable_streamk=True)
print(*(each.mean().item() for each in (*results, gemmsmith.linear(long.float(), long.float()))))
"""
    assert run_python("-c", program, folder=tmp_path).stdout == "2047.0 32768.0 32768.0\n"


def test_gpu_graphs_of_the_compiler_keep_no_workspace() -> None:
    torch_on("gpu")
    x, weight = (torch.randn(rows, 4099, device="cuda", dtype=torch.bfloat16) for rows in (300, 1000))
    torch.compiler.reset()
    product = torch.compile(lambda x: linear(x + x, weight, enable_streamk=True), mode="reduce-overhead")
    for _ in range(4):
        expect_product(product(x.normal_()), 2 * exact(x), exact(weight).T)
