"""torch.compile(backend="gemmsmith"): what the pass fuses, what it leaves, and that the results stay."""

import copy
import logging
import pkgutil
import re
from collections.abc import Callable

import pytest
import tomllib

import gemmsmith
from models import SIZES, build, decoder, distance, optimized, torch, transformers
from support import SOURCE

from gemmsmith._graph import backend, fusion, products  # isort: skip

functional, Tensor = torch.nn.functional, torch.Tensor
M, K, H = 5, 32, 48


@pytest.fixture(autouse=True)
def _afresh() -> None:
    torch.compiler.reset()
    torch.manual_seed(3)


def rewritten(function: Callable, *inputs: Tensor) -> tuple[Callable, fusion.Fused]:
    """The function's ATen graph after the pass. All inputs but the first count as parameters."""
    from torch._inductor.decomposition import select_decomp_table
    from torch._inductor.fx_passes.post_grad import view_to_reshape
    from torch._subclasses.functional_tensor import dispatch_functionalize
    from torch.fx.experimental.proxy_tensor import make_fx

    with torch.no_grad():
        module = make_fx(dispatch_functionalize(function), select_decomp_table(), tracing_mode="fake")(
            *inputs
        )
    view_to_reshape(module)
    module.graph.eliminate_dead_code()
    products.take_products(module.graph, module.graph.find_nodes(op="placeholder")[1:])
    fused = fusion.fuse(module.graph)
    module.recompile()
    return module, fused


def check(function: Callable, *shapes: tuple[int, ...], **counts: int) -> None:
    """The first shape is the tokens'. The steps that `counts` does not name must not be fused."""
    inputs = [torch.randn(shape) for shape in shapes]
    module, fused = rewritten(function, *inputs)
    assert {name: count for name, count in fused._asdict().items() if count} == counts
    expected = function(*(each.double() for each in inputs))
    torch.testing.assert_close(module(*inputs), expected, check_dtype=False, rtol=1e-4, atol=2e-4)


def mean_square(x: Tensor) -> Tensor:
    return x.pow(2).mean(-1, keepdim=True)


NORMS = {
    "llama": lambda x, gain: gain * (x * torch.rsqrt(mean_square(x) + 0.1)),
    "gemma": lambda x, gain: x * torch.rsqrt(mean_square(x) + 0.1) * (1.0 + gain),
    "power": lambda x, gain: x * torch.pow(mean_square(x) + 0.1, -0.5) * gain,
    "quotient": lambda x, gain: x / torch.sqrt((x * x).mean(-1, keepdim=True) + 0.1) * gain,
    "functional": lambda x, gain: functional.rms_norm(x, [K], gain, 0.1),
}
NO_NORMS = {
    "another axis": lambda x, gain: gain * (x * torch.rsqrt(x.pow(2).mean(-2, keepdim=True) + 0.1)),
    "a sum": lambda x, gain: gain * (x * torch.rsqrt(x.pow(2).sum(-1, keepdim=True) + 0.1)),
    "another power": lambda x, gain: gain * (x * torch.rsqrt(x.pow(4).mean(-1, keepdim=True) + 0.1)),
    "of other values": lambda x, gain: gain * (x * torch.rsqrt(mean_square(x + 1) + 0.1)),
    "eps outside": lambda x, gain: gain * (x / (mean_square(x).sqrt() + 0.1)),
    "negative eps": lambda x, gain: gain * (x * torch.rsqrt(mean_square(x) + -0.01)),
    "one gain": lambda x, gain: gain[:1] * (x * torch.rsqrt(mean_square(x) + 0.1)),
    "layer norm": lambda x, gain: functional.layer_norm(x, [K], gain),
}


@pytest.mark.parametrize("name", NORMS | NO_NORMS)
def test_a_norm_is_told_by_what_it_computes(name: str) -> None:
    def layer(x: Tensor, weight: Tensor, gain: Tensor) -> Tensor:
        return (NORMS | NO_NORMS)[name](x, gain) @ weight.T

    check(layer, (2, M, K), (H, K), (K,), calls=1, **{"norms": 1} if name in NORMS else {})


GATES = {
    "chunks": lambda y: functional.silu(y.chunk(2, -1)[0]) * y.chunk(2, -1)[1],
    "slices": lambda y: y[..., H:] * functional.silu(y[..., :H]),
    "from the end": lambda y: functional.silu(y[..., :-H]) * y[..., -H:],
    "sigmoid": lambda y: (lambda gate, up: gate * gate.sigmoid() * up)(*y.split([H, H], -1)),
}
NO_GATES = {
    "up first": lambda y: y[..., :H] * functional.silu(y[..., H:]),
    "interleaved": lambda y: functional.silu(y[..., ::2]) * y[..., 1::2],
    "rows": lambda y: functional.silu(y[:1]) * y[1:],
    "gelu": lambda y: functional.gelu(y[..., :H]) * y[..., H:],
    "a part": lambda y: functional.silu(y[..., :8]) * y[..., 8:16],
    "the sums are seen": lambda y: torch.cat([functional.silu(y[..., :H]) * y[..., H:], y], -1),
}


@pytest.mark.parametrize("name", GATES | NO_GATES)
def test_swiglu_is_told_by_what_it_computes(name: str) -> None:
    def layer(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return (GATES | NO_GATES)[name](functional.linear(x, weight, bias))

    check(layer, (2, M, K), (2 * H, K), (2 * H,), calls=1, **{"gates": 1} if name in GATES else {})


@pytest.mark.parametrize(
    ("add", "folds"),
    [
        (lambda y, x: x + y, True),
        (lambda y, x: y + x.sin(), True),
        (lambda y, x: y + x[:1], False),
        (lambda y, x: y + y, False),
        (lambda y, x: y + y.sin(), False),
        (lambda y, x: torch.add(x, y, alpha=2), False),
        (lambda y, x: (x + y) * y, False),
        (lambda y, x: y + 1, False),
        (lambda y, x: (x.mT.contiguous().mT + y).as_strided([9], [7]), False),
    ],
)
def test_only_a_plain_sum_is_a_residual(add: Callable, folds: bool) -> None:
    check(
        lambda x, weight: add(x @ weight.T, x),
        (2, M, K),
        (K, K),
        calls=1,
        **{"residuals": 1} if folds else {},
    )


def test_products_with_one_input_are_joined_even_if_their_weights_lie_apart() -> None:
    def layer(x: Tensor, gate: Tensor, up: Tensor, down: Tensor, gain: Tensor) -> Tensor:
        normalized = NORMS["gemma"](x, gain)
        return x + (functional.silu(normalized @ gate.T) * (normalized @ up.T)) @ down.T

    check(layer, (2, M, K), (H, K), (H, K), (K, H), (K,), calls=2, joined=2, gates=1, residuals=1, norms=1)


def test_a_joined_product_of_one_token_keeps_memory_of_its_own() -> None:
    def layer(x: Tensor, first: Tensor, second: Tensor) -> Tensor:
        return (x @ first.T)[0, :9] + (x @ second.T).as_strided([9], [3], 1)

    inputs = torch.randn(1, K), torch.randn(H, K), torch.randn(H, K)
    module, fused = rewritten(layer, *inputs)
    torch._inductor.fx_passes.post_grad.remove_noop_ops(module.graph)
    module.recompile()
    assert fused.joined == 2
    torch.testing.assert_close(module(*inputs), layer(*inputs))


def test_a_norm_that_is_seen_elsewhere_stays() -> None:
    def layer(x: Tensor, weight: Tensor, gain: Tensor) -> Tensor:
        normalized = NORMS["llama"](x, gain)
        return normalized @ weight.T * normalized

    check(layer, (M, K), (K, K), (K,), calls=1)


def test_a_sum_of_stored_values_goes_into_the_norm() -> None:
    def layer(x: Tensor, other: Tensor, weight: Tensor, gain: Tensor) -> Tensor:
        total = x + other
        return NORMS["llama"](total, gain) @ weight.T * total

    check(layer, (2, M, K), (2, M, K), (K, K), (K,), calls=1, norms=1)


@pytest.mark.parametrize("scheme", ["fp8_rowwise", "fp8_block", "int8"])
def test_our_own_steps_become_one_call(scheme: str) -> None:
    def layer(x: Tensor, codes: Tensor, scale: Tensor, gain: Tensor) -> Tensor:
        tokens, x_scale = gemmsmith.quantize(gemmsmith.rms_norm(x, gain), scheme)
        return gemmsmith.swiglu(
            gemmsmith.linear(tokens, codes, x_scale=x_scale, w_scale=scale, out_dtype=x.dtype)
        )

    inputs = (
        torch.randn(M, 256),
        *gemmsmith.quantize(torch.randn(256, 256), scheme, weight=True),
        torch.randn(256),
    )
    module, fused = rewritten(layer, *inputs)
    assert fused == fusion.Fused(calls=1, joined=0, gates=1, residuals=0, quantizers=1, norms=1, left=0)
    torch.testing.assert_close(module(*inputs), layer(*inputs), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("scale_of", "folds"),
    [
        (lambda x: x.abs().amax(-1, keepdim=True).clamp_min(1e-12) / 448, True),
        (lambda x: x.abs().amax(-1, keepdim=True) / 448, True),
        (lambda x: x.abs().amax(-1, keepdim=True).clamp_min(5.0) / 448, False),
        (lambda x: x.abs().amax(-1, keepdim=True) / 100, False),
        (lambda x: x.amax(-1, keepdim=True) / 448, False),
    ],
)
def test_a_scaled_product_takes_its_quantiser(scale_of: Callable, folds: bool) -> None:
    def quantized(x: Tensor, gain: Tensor) -> tuple[Tensor, Tensor]:
        x = NORMS["llama"](x, gain)
        scale = scale_of(x)
        return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).view(-1, K), scale.view(-1, 1)

    def layer(x: Tensor, codes: Tensor, scale: Tensor, gain: Tensor) -> Tensor:
        tokens, x_scale = quantized(x, gain)
        return torch._scaled_mm(tokens, codes.T, x_scale, scale.T, out_dtype=torch.float32)

    x, gain = torch.randn(2, M, K), torch.randn(K)
    codes, scale = gemmsmith.quantize(torch.randn(H, K), "fp8_rowwise", weight=True)
    module, fused = rewritten(layer, x, codes, scale, gain)
    assert (fused.calls, fused.left, fused.quantizers, fused.norms) == (1, 0, folds, folds)
    tokens, x_scale = quantized(x, gain)
    expected = (tokens.double() * x_scale) @ (codes.double() * scale).T
    torch.testing.assert_close(module(x, codes, scale, gain).double(), expected, rtol=1e-4, atol=1e-3)


def logged_counts(caplog: pytest.LogCaptureFixture) -> list[tuple[int, ...]]:
    """For each graph: our calls, products left, joined ones, norms, residuals, SwiGLUs and quantisers."""
    lines = [each.getMessage() for each in caplog.records if "our kernels:" in each.getMessage()]
    return [tuple(map(int, re.findall(r"\d+", line))) for line in lines]


def without_inductor(monkeypatch: pytest.MonkeyPatch) -> None:
    """Runs the graph as the pass leaves it, since Inductor's C++ takes many seconds for each model."""

    def after_the_pass(module: torch.fx.GraphModule, *_: object, **__: object) -> Callable:
        torch._inductor.fx_passes.post_grad.view_to_reshape(module)
        for each in reversed(list(module.modules())):
            torch._inductor.config.post_grad_custom_pre_pass(each.graph)
            each.recompile()
        return module

    from torch._inductor import compile_fx

    whole = compile_fx.compile_fx
    monkeypatch.setattr(
        compile_fx, "compile_fx", lambda *a, **k: whole(*a, **{"inner_compile": after_the_pass} | k)
    )
    monkeypatch.setattr(torch._functorch.aot_autograd, "should_use_local_autograd_cache", lambda: False)


# Each model has two layers. The first norm goes with the embedding into a kernel of Inductor's.
FAMILIES = {
    "Llama": (9, 0, 10, 4, 4, 2, 0),
    "Qwen2": (9, 0, 10, 4, 4, 2, 0),
    "Phi3": (9, 0, 0, 4, 4, 2, 0),
    "Gemma3Text": (9, 0, 10, 0, 0, 0, 0),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_decoder_layer_becomes_four_calls(
    family: str, caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    without_inductor(monkeypatch)
    caplog.set_level(logging.INFO, "gemmsmith.compile")
    config = getattr(transformers, family + "Config")(**SIZES | {"num_hidden_layers": 2, "pad_token_id": 0})
    model = build(
        getattr(transformers, family.removesuffix("Text") + "ForCausalLM"), config, "cpu", torch.bfloat16
    )
    exact, tokens = copy.deepcopy(model).float(), torch.arange(12).view(2, 6)
    with torch.no_grad():
        found = torch.compile(model, backend=backend.compile_graph, fullgraph=True)(tokens, use_cache=False)
        assert distance(found.logits, exact(tokens).logits) < 0.02
    assert logged_counts(caplog) == [FAMILIES[family]]


def test_inductor_compiles_one_graph_for_any_number_of_tokens(
    device: str, caplog: pytest.LogCaptureFixture, tmp_path: object
) -> None:
    caplog.set_level(logging.INFO, "gemmsmith.compile")
    model = decoder(device, torch.bfloat16, "Qwen3", num_hidden_layers=2)
    exact, state = copy.deepcopy(model).float(), copy.deepcopy(model.state_dict())
    project = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]
    ours = pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["gemmsmith"])
    compiled = torch.compile(model, backend=ours, mode="reduce-overhead" if device == "cuda" else None)
    with torch.no_grad():
        for batch, length in (2, 6), (3, 11), (3, 11), (3, 11):
            tokens = torch.randint(99, (batch, length), device=device)
            torch._dynamo.mark_dynamic(tokens, (0, 1))
            assert distance(compiled(tokens, use_cache=False).logits, exact(tokens).logits) < 0.02
        # On a GPU, Inductor turns the rotary embedding's batch of one into a product, which has no weights.
        calls, _, *fused = FAMILIES["Llama"]
        assert logged_counts(caplog) == [(calls, int(device == "cuda"), *fused)]
        attention = model.model.layers[0].self_attn
        assert attention.k_proj.weight.data_ptr() == attention.q_proj.weight.data_ptr() + 256 * 128 * 2

        # The model stays a model.
        model.save_pretrained(tmp_path)
        torch.testing.assert_close(type(model).from_pretrained(tmp_path).to(device).state_dict(), state)
        for each in model, exact:
            each.model.layers[0].self_attn.v_proj.weight.mul_(-2)
            each.model.layers[1].mlp.up_proj.weight.data = -each.model.layers[1].mlp.up_proj.weight
        assert distance(compiled(tokens, use_cache=False).logits, exact(tokens).logits) < 0.02


def test_a_viewed_parameter_is_not_moved_and_gradients_are_left(
    caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    caplog.set_level(logging.INFO, "gemmsmith.compile")
    first, second, x = torch.nn.Linear(K, H), torch.nn.Linear(K, H), torch.randn(M, K)
    compiled = torch.compile(lambda x: (first(x), second(x)), backend=backend.compile_graph)
    assert compiled(x)[0].requires_grad and "records gradients" in caplog.text and not logged_counts(caplog)
    without_inductor(monkeypatch)
    row = second.weight.data[0]
    with torch.no_grad():
        compiled(x)
        row.zero_()
        assert torch.equal(compiled(x)[1][:, 0], second.bias[:1].expand(M))
    assert logged_counts(caplog) == [(1, 0, 2, 0, 0, 0, 0)]


def test_with_dynamic_sizes_and_floats(
    caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    without_inductor(monkeypatch)
    caplog.set_level(logging.INFO, "gemmsmith.compile")
    norm = transformers.models.llama.modeling_llama.LlamaRMSNorm(K, eps=0.5)
    first, second = torch.nn.Linear(K, H), torch.nn.Linear(H, H)

    def layer(x: Tensor) -> Tensor:
        return second(functional.silu(first(norm(x))) * x.shape[0]) + x.shape[0]

    compiled = torch.compile(layer, backend=backend.compile_graph, dynamic=True)
    with torch.no_grad():
        for tokens, norm.variance_epsilon in (5, 0.5), (7, 0.5), (7, 2.0):
            x = torch.randn(tokens, K)
            torch.testing.assert_close(compiled(x), layer(x))
    assert logged_counts(caplog) == 2 * [(2, 0, 0, 1, 0, 0, 0)]


def test_inner_graphs_are_left(caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch) -> None:
    without_inductor(monkeypatch)
    caplog.set_level(logging.INFO, "gemmsmith.compile")
    outer, inner, x = torch.nn.Linear(K, H), torch.nn.Linear(H, H), torch.rand(M, K)

    def layer(x: Tensor) -> Tensor:
        return torch.cond(x.sum() > 0, lambda y: inner(y), lambda y: -y, (outer(x),))

    with torch.no_grad():
        torch.testing.assert_close(torch.compile(layer, backend=backend.compile_graph)(x), inner(outer(x)))
    assert logged_counts(caplog) == [(1, 0, 0, 0, 0, 0, 0)] and "left to Inductor: 1" in caplog.text


def test_parameters_of_different_kinds_stay_apart(monkeypatch: pytest.MonkeyPatch) -> None:
    without_inductor(monkeypatch)
    layer, vector, x = (
        torch.nn.Linear(K, H, bias=False),
        torch.nn.Parameter(torch.randn(K)),
        torch.randn(M, K),
    )

    def both(x: Tensor) -> tuple[Tensor, Tensor]:
        return layer(x), functional.linear(x, vector)

    with torch.no_grad():
        torch.testing.assert_close(torch.compile(both, backend=backend.compile_graph)(x), both(x))


@pytest.mark.parametrize("quantization", [None, "int4"])
def test_an_optimized_model_gives_the_same(quantization: str | None, monkeypatch: pytest.MonkeyPatch) -> None:
    without_inductor(monkeypatch)
    model, tokens = (
        optimized(decoder("cpu", torch.bfloat16), quantization, fuse_norms=False),
        torch.arange(6)[None],
    )
    with torch.no_grad():
        found = torch.compile(model, backend=backend.compile_graph)(tokens, use_cache=False)
        assert distance(found.logits, model(tokens).logits) < 0.02
