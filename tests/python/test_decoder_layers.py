"""A decoder layer takes four calls, with its norms and residuals inside them, unless someone could tell."""

import copy
import functools
import pickle
from collections.abc import Callable

import pytest

from models import (
    SCHEMES,
    SOME_SCHEMES,
    TOUCHES,
    decoder,
    distance,
    logits_of,
    optimized,
    pair,
    tokens_for,
    tolerance,
    torch,
    transformers,
)
from support import torch_on

Module = torch.nn.Module
FOLDED = ["norm", "residual", "norm", "residual"]
APART = ["", "", "", ""]
# Every expert takes every token, so that no rounding can change the routing.
MIXTURES = {
    "Mixtral": {"num_local_experts": 2, "num_experts_per_tok": 2},
    "Qwen3Moe": {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
}


def extras_of(operator: torch._ops.OpOverload, args: tuple, kwargs: dict) -> str:
    given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
    if given.get("gain", given.get("norm")) is not None:
        return "norm"
    return "" if given.get("residual") is None else "residual"


def is_product(operator: object) -> bool:
    return str(operator).startswith("gemmsmith.") and "linear" in str(operator)


def calls_of(run: Callable[[], object]) -> list[str]:
    """What each of our products takes on beside multiplying."""
    calls = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator: Callable, _: object, args: tuple, kwargs: dict) -> object:
            if is_product(operator):
                calls.append(extras_of(operator, args, kwargs))
            return operator(*args, **kwargs)

    with Watch():
        run()
    return calls


def calls_in(model: Module) -> list[str]:
    with torch.no_grad():
        return calls_of(lambda: model.model(tokens_for(model)))


def calls_in_graph(graph: torch.fx.Graph) -> list[str]:
    nodes = [node for node in graph.nodes if is_product(node.target)]
    return [extras_of(getattr(node.target, "default", node.target), node.args, node.kwargs) for node in nodes]


def distinct_pair(device: str, quantization: str | None, **changes: object) -> tuple[Module, Module]:
    """Each norm has gains and an epsilon of its own, which are too large to hide behind quantisation."""
    models = pair(device, quantization, **changes)
    for model in models:
        layer = model.model.layers[0]
        for norm, eps in ((layer.input_layernorm, 1e-3), (layer.post_attention_layernorm, 4e-3)):
            norm.variance_epsilon = eps
            norm.weight.data.mul_(torch.linspace(0.5, 500 * eps + 1, 128, device=device))
    return models


@pytest.mark.parametrize("quantization", [None, *SCHEMES])
@pytest.mark.parametrize("family", ["Llama", "Mistral", "Qwen2", "Qwen3", *MIXTURES])
def test_a_layer_takes_four_calls(device: str, family: str, quantization: str | None) -> None:
    model, plain = distinct_pair(device, quantization, family=family, **MIXTURES.get(family, {}))
    if quantization == "fp8_tensor":
        assert not any(calls_in(model))
    else:
        assert calls_in(model) == (FOLDED[:2] if family in MIXTURES else FOLDED)
    assert ("model.layers.0" in model.gemmsmith_report.fused) == (quantization != "fp8_tensor")
    assert distance(logits_of(model), logits_of(plain)) < tolerance(quantization, device)


@SOME_SCHEMES
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_folding_loses_no_accuracy(device: str, quantization: str | None, dtype: torch.dtype) -> None:
    plain = decoder(device, dtype, num_hidden_layers=2)
    model, apart = optimized(plain, quantization), optimized(plain, quantization, fuse_norms=False)
    assert calls_in(model) == 2 * FOLDED and calls_in(apart) == 2 * APART
    # Quantised tokens err by whole codes that flip, so it takes many tokens to average that out.
    tokens = torch.randint(plain.config.vocab_size, (32, 12), generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        folded, unfolded, expected = (
            each(tokens.to(device)).logits for each in (model, apart, copy.deepcopy(apart).float())
        )
    assert distance(folded, expected) < 1.25 * distance(unfolded, expected)


def test_nothing_else_runs_between_the_calls(device: str) -> None:
    def count(model: Module) -> list[int]:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            logits_of(model)
        names = [event.name for event in profile.events() if event.cpu_parent is None]
        return [names.count("aten::rms_norm"), names.count("aten::add")]

    one, two = (count(optimized(decoder(device, num_hidden_layers=layers))) for layers in (1, 2))
    # The final norm remains, and the rotation of q and k adds.
    assert one[0] == two[0] == 1 and two[1] - one[1] == 2


@SOME_SCHEMES
@pytest.mark.parametrize("touch", ["hook", "pre-hook", "wrap", "forward"])
@pytest.mark.parametrize(
    ("place", "calls"),
    [
        ("input_layernorm", ["", "", "norm", "residual"]),
        ("self_attn.k_proj", ["", "", "", "", "norm", "residual"]),
        ("self_attn.o_proj", ["norm", "", "norm", "residual"]),
        ("post_attention_layernorm", ["norm", "residual", "", ""]),
        ("mlp", ["norm", "residual", "", ""]),
        ("mlp.act_fn", ["norm", "residual", "", "", ""]),
        ("mlp.down_proj", ["norm", "residual", "norm", ""]),
    ],
)
def test_a_touched_module_is_called(
    device: str, quantization: str | None, touch: str, place: str, calls: list[str]
) -> None:
    models = pair(device, quantization, initializer_range=0.05)
    before = logits_of(models[0])
    parent, _, name = place.rpartition(".")
    for each in models:
        TOUCHES[touch](each.model.layers[0].get_submodule(parent), name)
    found, expected = map(logits_of, models)
    assert calls_in(models[0]) == calls
    assert distance(found, expected) < tolerance(quantization, device) < distance(found, before)


@pytest.mark.parametrize("touch", ["write", "data", "parameter"])
@pytest.mark.parametrize("place", ["input_layernorm", "post_attention_layernorm", "self_attn.o_proj"])
def test_new_weights_apply_at_once(device: str, touch: str, place: str) -> None:
    models = pair(device, None)
    before = logits_of(models[0])
    for each in models:
        TOUCHES[touch](each.model.layers[0], place)
    found, expected = map(logits_of, models)
    assert calls_in(models[0]) == FOLDED and distance(found, expected) < 1e-5 < distance(found, before)


def test_recorded_outputs_are_the_plain_ones(device: str) -> None:
    models = pair(device, None, attn_implementation="eager", num_hidden_layers=2)
    assert calls_in(models[0]) == 2 * FOLDED
    with torch.no_grad():
        outputs = [
            each(tokens_for(each), output_hidden_states=True, output_attentions=True) for each in models
        ]
    assert len(outputs[0].hidden_states) == 3 and len(outputs[0].attentions) == 2
    torch.testing.assert_close(*(each.hidden_states + each.attentions for each in outputs))
    # The recorders are hooks on each layer and each attention. They stay, but are idle.
    assert calls_in(models[0]) == 2 * FOLDED
    with models[0].model.layers[0].self_attn.register_forward_hook(lambda *_: None):
        assert calls_in(models[0]) == ["", "", "norm", "residual", *FOLDED]


def test_hooks_fold_again_once_they_are_removed(device: str) -> None:
    model = optimized(decoder(device))
    layer = model.model.layers[0]
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not any(calls_in(model))
    with layer.self_attn.register_forward_hook(lambda *_: None):
        assert calls_in(model) == ["", "", "norm", "residual"]
    with layer.register_forward_hook(lambda *_: None):
        assert calls_in(model) == FOLDED


@pytest.mark.parametrize("place", ["", "self_attn", "input_layernorm", "mlp"])
def test_a_patched_class_applies(device: str, place: str, monkeypatch: pytest.MonkeyPatch) -> None:
    model, plain = pair(device, None)
    before, kind = logits_of(model), type(plain.model.layers[0].get_submodule(place))
    forward = kind.forward

    def doubled(module: Module, hidden_states: torch.Tensor, **kwargs: object) -> object:
        return forward(module, 2 * hidden_states + 0.01, **kwargs)

    monkeypatch.setattr(kind, "forward", doubled)
    assert distance(logits_of(model), logits_of(plain)) < 1e-5 < distance(logits_of(model), before)


@pytest.mark.parametrize("name", ["eager", "sdpa"])
def test_another_attention_function_gets_the_module(
    device: str, name: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    model, plain = pair(device, None, attn_implementation=name)
    home, expected, seen = transformers.models.llama.modeling_llama, logits_of(plain), []
    stock = home.ALL_ATTENTION_FUNCTIONS.get(name, home.eager_attention_forward)

    @functools.wraps(stock)
    def watched(module: Module, *args: object, **kwargs: object) -> object:
        seen.append(module)
        return stock(module, *args, **kwargs)

    if name == "eager":
        monkeypatch.setattr(home, "eager_attention_forward", watched)
    else:
        monkeypatch.setitem(home.ALL_ATTENTION_FUNCTIONS._global_mapping, name, watched)
    assert distance(logits_of(model), expected) < 1e-5 and seen == [model.model.layers[0].self_attn]


@pytest.mark.parametrize(
    ("skip", "calls"),
    [
        ("input_layernorm", ["", "", "norm", "residual"]),
        ("self_attn", ["norm", "residual"]),
        ("o_proj", ["norm", "norm", "residual"]),
        ("down_proj", ["norm", "residual", "norm"]),
        ("layers.0", []),
    ],
)
def test_skipped_modules_stay_out(device: str, skip: str, calls: list[str]) -> None:
    plain = decoder(device)
    model = optimized(plain, skip=skip)
    assert calls_in(model) == calls and distance(logits_of(model), logits_of(plain)) < 1e-5


@pytest.mark.parametrize(
    "trained",
    ["input_layernorm.weight", "self_attn.o_proj.bias", "self_attn.q_norm.weight", "mlp.down_proj.weight"],
)
def test_one_trained_parameter_gets_its_gradient(device: str, trained: str) -> None:
    gradients = []
    for model in pair(device, None, family="Qwen3", attention_bias=True):
        parameter = model.requires_grad_(False).model.layers[0].get_parameter(trained).requires_grad_()
        gradients += torch.autograd.grad(model(tokens_for(model), labels=tokens_for(model)).loss, parameter)
    assert distance(*gradients) < 1e-4


def test_a_checkpointed_layer_is_not_folded(device: str) -> None:
    model = optimized(decoder(device))
    model.gradient_checkpointing_enable({"use_reentrant": False})
    assert calls_in(model.train()) == APART and calls_in(model.eval()) == FOLDED


@pytest.mark.parametrize("quantization", [None, "int8"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("gains", [torch.float32, torch.bfloat16])
def test_autocast_keeps_the_residuals_type(
    device: str, quantization: str | None, dtype: torch.dtype, gains: torch.dtype
) -> None:
    plain = decoder(device, dtype)
    for name in ("input_layernorm", "post_attention_layernorm"):
        plain.model.layers[0].get_submodule(name).to(gains)
    models = optimized(plain, quantization), optimized(plain, quantization, fuse_norms=False)
    with torch.autocast(device, torch.bfloat16), torch.no_grad():
        assert any(calls_in(models[0])) == (dtype == gains == torch.bfloat16)
        found, expected = (each.model(tokens_for(each))[0] for each in models)
    assert found.dtype == expected.dtype == dtype and distance(found, expected) < (
        0.03 if quantization else 0.01
    )


@SOME_SCHEMES
def test_float64_is_not_folded(device: str, quantization: str | None) -> None:
    model, plain = pair(device, quantization)
    assert calls_in(model.double()) == APART
    assert distance(logits_of(model), logits_of(plain)) < tolerance(quantization, device)


def test_a_layer_takes_the_plain_forms_arguments(device: str) -> None:
    model, plain = (each.model for each in pair(device, None))
    x = torch.randn(2, 6, 128, device=device)
    given, rotation = x.clone(), plain.rotary_emb(x, torch.arange(6, device=device)[None])
    with torch.no_grad():
        for call in (
            lambda layer: layer(x, None, position_embeddings=rotation),
            lambda layer: layer(x, position_embeddings=rotation),
            lambda layer: layer(hidden_states=x, attention_mask=None, position_embeddings=rotation),
            lambda layer: layer(x.mT.contiguous().mT, attention_mask=None, position_embeddings=rotation),
        ):
            assert distance(call(model.layers[0]), call(plain.layers[0])) < 1e-5
    assert torch.equal(x, given)


@SOME_SCHEMES
def test_copies_are_folded(device: str, quantization: str | None) -> None:
    model = optimized(decoder(device), quantization)
    for each in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert calls_in(each) == FOLDED and torch.equal(logits_of(each), logits_of(model))


@pytest.mark.parametrize(("quantization", "dynamic"), [(None, False), ("int8", True), ("mxfp4", False)])
def test_a_compiled_layer_takes_four_calls(device: str, quantization: str | None, dynamic: bool) -> None:
    model, graphs = distinct_pair(device, quantization)[0].model, []

    def backend(graph: torch.fx.GraphModule, inputs: list) -> Callable:
        graphs.append(graph.graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    function = torch.compile(model, fullgraph=True, dynamic=dynamic, backend=backend)
    with torch.no_grad():
        for _ in range(2):
            assert distance(function(tokens_for(model))[0], model(tokens_for(model))[0]) < 1e-6
            model.layers[0].input_layernorm.variance_epsilon *= 2
    assert calls_in_graph(graphs[-1]) == FOLDED


@pytest.mark.parametrize("strict", [False, True])
def test_export(device: str, strict: bool) -> None:
    model = distinct_pair(device, None, use_cache=False)[0]
    with torch.no_grad():
        program = torch.export.export(model, (tokens_for(model),), strict=strict)
        assert distance(program.module()(tokens_for(model)).logits, logits_of(model)) < 1e-5
    assert not strict or calls_in_graph(program.graph) == [*FOLDED, ""]


def test_strict_export_of_quantised_layers_and_experts(device: str) -> None:
    model = optimized(decoder(device, family="Mixtral", use_cache=False, **MIXTURES["Mixtral"]), "int4")
    attention, x = model.model.layers[0].self_attn, torch.randn(3, 256, device=device)
    with torch.no_grad():
        program = torch.export.export(model, (tokens_for(model),), strict=True)
        assert distance(program.module()(tokens_for(model)).logits, logits_of(model)) < 0.01
        program = torch.export.export(attention.o_proj, (x,), strict=True).run_decompositions()
        assert calls_in_graph(program.graph) == [""] and torch.equal(program.module()(x), attention.o_proj(x))


@SOME_SCHEMES
def test_gpu_graphs_of_a_layer_see_new_gains(quantization: str | None) -> None:
    torch_on("gpu")
    model = optimized(decoder("cuda", torch.bfloat16), quantization).model
    layer, graph = model.layers[0], torch.cuda.CUDAGraph()
    x = torch.randn(2, 6, 128, device="cuda", dtype=torch.bfloat16)
    rotation = model.rotary_emb(x, torch.arange(6, device="cuda")[None])
    run = torch.no_grad()(lambda: layer(x, attention_mask=None, position_embeddings=rotation))
    assert calls_of(run) == FOLDED
    run()
    with torch.cuda.graph(graph):
        result = run()
    x.normal_()
    layer.post_attention_layernorm.weight.data.mul_(2)
    graph.replay()
    assert torch.equal(result, run())
