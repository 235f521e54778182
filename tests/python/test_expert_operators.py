"""experts and grouped_linear under torch.compile, autograd and CUDA graphs."""

from collections.abc import Callable

import pytest

from expert_oracle import expect_layer, expert_values
from gemmsmith import Unsupported, experts, grouped_linear, pack, quantize
from support import exact, expect_close, torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import dequantize  # noqa: E402


def layer_of(device: str, tokens: int = 6) -> list[torch.Tensor]:
    x, w1, w2 = (torch.randn(shape, device=device) / 4 for shape in [(tokens, 64), (4, 64, 64), (4, 64, 32)])
    router, ids = torch.rand(tokens, 4, device=device).topk(2)
    return [x.bfloat16(), w1.bfloat16(), w2.bfloat16(), ids, router]


def compiled(function: Callable[..., torch.Tensor], device: str) -> Callable[..., torch.Tensor]:
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")


def test_compiled_experts(device: str) -> None:
    _, w1, w2, _, _ = layer_of(device)
    up, down = pack(*quantize(w1, "int8", weight=True)), pack(*quantize(w2, "int8", weight=True))
    biases = {"w1_bias": torch.randn(4, 64, device=device), "w2_bias": torch.randn(4, 64, device=device)}

    def both(x: torch.Tensor, ids: torch.Tensor, router: torch.Tensor) -> torch.Tensor:
        form = {
            "interleaved": True,
            "gate_slope": 2,
            "gate_limit": 1,
            "up_offset": 1,
            "weight_on_input": True,
        }
        first = experts(x, up, down, ids, router, quantize_x="int8", **biases, **form)
        return experts(
            first, w1, w2, ids, router, activation="geglu", out=x.new_empty(x.shape, dtype=torch.float32)
        )

    function = compiled(both, device)
    for tokens in (6, 9, 3):
        x, _, _, ids, router = layer_of(device, tokens)
        assert torch.equal(function(x, ids, router), both(x, ids, router))


def test_compiled_groups_keep_the_other_rows(device: str) -> None:
    x, weight, _, _, _ = layer_of(device)
    ends = torch.tensor([1, 1, 3, 4], dtype=torch.int32, device=device)

    def product(out: torch.Tensor) -> torch.Tensor:
        codes, scales = quantize(weight, "fp8_rowwise", weight=True, gated=True)
        return grouped_linear(
            x, codes, ends, w_scale=scales, quantize_x="fp8_rowwise", activation="swiglu", out=out
        )

    outs = torch.ones(2, 6, 32, device=device).unbind()
    found, expected = compiled(product, device)(outs[0].clone()), product(outs[1])
    assert torch.equal(found, expected) and (found[4:] == 1).all() and (found[:4] != 1).all()


def test_the_operators_shapes(device: str) -> None:
    x, w1, *_ = inputs = layer_of(device)
    checks = ("test_schema", "test_faketensor")
    torch.library.opcheck(torch.ops.gemmsmith.experts, tuple(inputs), test_utils=checks)
    counts = torch.tensor([0, 6, 2, 1], dtype=torch.int32, device=device)
    data, _, layout = pack(w1, gated=True)
    arguments = x.expand(4, 6, 64), data, layout, "swiglu", torch.float32
    torch.library.opcheck(
        torch.ops.gemmsmith.grouped_linear, arguments, {"counts": counts}, test_utils=checks
    )


def test_gradients_are_refused(device: str) -> None:
    x, w1, w2, ids, router = inputs = layer_of(device)
    ends = torch.tensor([1, 1, 3, 6], dtype=torch.int32, device=device)
    result = experts(x, w1, w2, ids, router.clone().requires_grad_())
    expect_layer(result, *map(exact, inputs))
    for call in (
        lambda: result.sum().backward(),
        lambda: grouped_linear(x, w1.clone().requires_grad_(), ends).sum().backward(),
        lambda: torch.func.jvp(lambda each: experts(each, *inputs[1:]), (x,), (x,)),
        lambda: torch.func.jvp(lambda each: grouped_linear(each, w1, ends), (x,), (x,)),
    ):
        with pytest.raises(Unsupported, match="no gradients"):
            call()


@pytest.mark.parametrize("scheme", ["fp8_tensor", "fp8_rowwise", "fp8_block", "mxfp4"])
@pytest.mark.parametrize("gated", [False, True])
def test_dequantize(device: str, scheme: str, gated: bool) -> None:
    codes, scales = quantize(torch.randn(3, 320, 160, device=device), scheme, weight=True, gated=gated)
    expect_close(dequantize(codes, scales, gated=gated), expert_values(codes, scales, scheme, gated=gated), 0)


@pytest.mark.parametrize("tokens", [2, 200])
def test_a_gpu_graph_follows_the_routing(tokens: int) -> None:
    _, device = torch_on("gpu")
    torch.manual_seed(7)
    _, _, _, ids, _ = inputs = layer_of(device, tokens)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = experts(*inputs)
    for routing in (ids.clone(), ids.flip(1), ids * 0 + 3, ids * 0 - 1):
        ids.copy_(routing)
        graph.replay()
        expect_layer(result, *map(exact, inputs))
