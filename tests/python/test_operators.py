"""PyTorch's side of the functions: autograd, torch.compile, streams and CUDA graphs."""

from collections.abc import Callable
from pathlib import Path

import pytest

import gemmsmith
from gemmsmith import InputError, aiter, linear, matmul, pack, quantize, tritonblas
from support import as_numpy, decoded, exact, expect_close, expect_product, run_python, torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import dequantize  # noqa: E402

ACTIVATIONS = [None, "relu", "gelu", "silu", "sigmoid", "swiglu"]


def variables(device: str, *shapes: tuple[int, ...], dtype: object = torch.float64) -> list[torch.Tensor]:
    return [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for shape in shapes]


def compiled(function: Callable[..., object], device: str) -> Callable[..., object]:
    """Inductor needs half a minute for its first kernel on a CPU."""
    torch.compiler.reset()
    backend = "aot_eager" if device == "cpu" else "inductor"
    return torch.compile(function, fullgraph=True, backend=backend)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_of_linear(device: str, activation: str | None) -> None:
    inputs = variables(device, (2, 3, 5), (4, 5), (4,))
    assert torch.autograd.gradcheck(lambda *each: linear(*each, activation=activation, alpha=0.5), inputs)


@pytest.mark.parametrize(
    ("left", "right"), [((2, 3, 5), (5, 4)), ((5,), (2, 5, 4)), ((2, 1, 3, 5), (2, 5, 4)), ((5,), (5, 4))]
)
def test_gradients_of_matmul(device: str, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    def product(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
        return matmul(a, b, bias=bias, c=c, alpha=0.5, beta=2, activation="silu")

    assert torch.autograd.gradcheck(product, variables(device, left, right, (4,), (4,)))


def test_gradients_of_vectors_and_second_order(device: str) -> None:
    assert torch.autograd.gradcheck(matmul, variables(device, (3, 5), (5,)))
    assert torch.autograd.gradcheck(matmul, variables(device, (5,), (5,)))
    assert torch.autograd.gradgradcheck(tritonblas.addmm, variables(device, (2,), (3, 4), (4, 2)))


@pytest.mark.parametrize("scheme", ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8", "mxfp4", "nvfp4"])
def test_gradients_through_quantized_weights(device: str, scheme: str) -> None:
    codes, scale = quantize(torch.randn(160, 256, device=device), scheme, weight=True)
    weights = decoded(codes, scale, scheme)
    expect_close(dequantize(codes, scale), weights, 0)
    (x,) = variables(device, (3, 256), dtype=torch.float32)
    gradient = torch.randn(3, 160, device=device)
    linear(x, pack(codes, scale), quantize_x=scheme).backward(gradient)
    expect_product(x.grad, exact(gradient), weights)


def test_what_autograd_cannot_do_is_refused(device: str) -> None:
    a, scale = variables(device, (4, 4), (4,), dtype=torch.float32)
    with pytest.raises(InputError, match="requires a gradient"):
        matmul(a, a, torch.empty_like(a))
    codes, _ = quantize(a, "int8")
    with pytest.raises(NotImplementedError, match="scales"):
        linear(codes, codes, x_scale=scale).sum().backward()
    saved = torch.ones_like(a)
    product = a * saved
    matmul(a.detach(), a.detach(), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


def test_operators_keep_pytorchs_rules(device: str) -> None:
    x, weight, bias = variables(device, (2, 3, 64), (8, 64), (8,), dtype=torch.float32)
    operators = torch.ops.gemmsmith
    torch.library.opcheck(operators.linear, (x, weight, bias), {"activation": "swiglu"})
    torch.library.opcheck(operators.matmul, (x, weight.detach().T))
    torch.library.opcheck(operators.swiglu, (x,))
    torch.library.opcheck(operators.quantize, (x.detach(), "mxfp4", False, False))
    assert linear(x.to("meta"), weight.to("meta")).shape == (2, 3, 8)


def test_compile_with_any_number_of_tokens(device: str) -> None:
    weight = torch.randn(64, 256, device=device, dtype=torch.bfloat16)
    gated, (codes, w_scale) = pack(weight, gated=True), quantize(weight, "fp8_block", weight=True)
    nibbles, exponents = quantize(weight, "mxfp4", weight=True)
    shuffled = aiter.shuffle_weight(nibbles), aiter.shuffle_scale(exponents)

    def everything(x: torch.Tensor) -> list[torch.Tensor]:
        x = x + x
        data, scale = quantize(x, "fp8_block")
        out, halves = x.new_empty(len(x), 64), x.new_empty(len(x), 128)
        tritonblas.matmul(x, weight.T, out)
        gemmsmith.silu_and_mul(halves, x)
        return [
            linear(x, gated, activation="swiglu"),
            aiter.gemm_a8w8_blockscale(data, codes, scale, w_scale),
            aiter.gemm_a4w4(nibbles, shuffled[0], shuffled[1], shuffled[1]),
            out,
            halves,
        ]

    function = compiled(everything, device)
    for tokens in (3, 20):
        x = torch.randn(tokens, 256, device=device, dtype=torch.bfloat16)
        torch._dynamo.mark_dynamic(x, 0)
        for found, expected in zip(function(x), everything(x), strict=True):
            assert torch.equal(found, expected)


def test_compile_with_gradients(device: str) -> None:
    def loss(*inputs: torch.Tensor) -> torch.Tensor:
        return linear(*inputs, activation="swiglu").sum()

    inputs = variables(device, (3, 16), (8, 16), (8,))
    expected = torch.autograd.grad(loss(*inputs), inputs)
    torch.testing.assert_close(torch.autograd.grad(compiled(loss, device)(*inputs), inputs), expected)


def test_compile_as_the_first_use(tmp_path: Path) -> None:
    program = (
        "import torch, gemmsmith; a = torch.ones(2, 3); "
        "f = torch.compile(lambda a: gemmsmith.linear(a, a), fullgraph=True, backend='eager'); "
        "print(f(a).sum().item())"
    )
    assert run_python("-c", program, folder=tmp_path).stdout == "12.0\n"


def test_gpu_calls_follow_the_current_stream() -> None:
    torch_on("gpu")
    fresh, weight = (torch.randn(rows, 4096, device="cuda", dtype=torch.bfloat16) for rows in (8, 256))
    x = torch.full_like(fresh, torch.nan)
    linear(x, weight, enable_streamk=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = linear(x.copy_(fresh), weight, enable_streamk=True)
    torch.cuda.synchronize()
    expect_product(result, exact(fresh), exact(weight).T)
    with pytest.raises(InputError, match="weight is on cpu, but x is on cuda:0"):
        linear(x, weight.cpu())


def test_gpu_graphs_outlive_each_other() -> None:
    """The plans are first made under capture, and the odd strides call for a workspace."""
    torch_on("gpu")
    weight = torch.randn(328, 2049, device="cuda", dtype=torch.bfloat16)
    codes, scale = quantize(weight, "int8", weight=True)
    packed, x = pack(codes, scale), weight.new_zeros(5, 2049)
    graphs, results = [torch.cuda.CUDAGraph() for _ in range(3)], []
    for graph in graphs:
        with torch.cuda.graph(graph):
            results.append((linear(x, weight, enable_streamk=True), linear(x, packed, quantize_x="int8")))
    del graph, graphs[0], results[0]
    for graph, (plain, quantized) in 2 * list(zip(graphs, results, strict=True)):
        x.normal_()
        graph.replay()
        expect_product(plain, exact(x), exact(weight).T)
        assert (as_numpy(quantized) == as_numpy(linear(x, packed, quantize_x="int8"))).all()


def test_gpu_graph_as_the_first_use(tmp_path: Path) -> None:
    torch_on("gpu")
    program = (
        "import torch, gemmsmith; a = torch.ones(3, 129, device='cuda').half()\n"
        "graph = torch.cuda.CUDAGraph()\n"
        "with torch.cuda.graph(graph): y = gemmsmith.linear(a, a)\n"
        "graph.replay(); print(y.float().mean().item())"
    )
    assert run_python("-c", program, folder=tmp_path).stdout == "129.0\n"
