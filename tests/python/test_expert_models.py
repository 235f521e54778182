"""The experts of transformers' models: the registered implementation, and optimize."""

import copy
import importlib
import inspect
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import pytest

from expert_oracle import expect_layer
from gemmsmith import Unsupported
from models import (
    SCHEMES,
    build,
    decoder,
    distance,
    emulate_experts,
    logits_of,
    optimized,
    tokens_for,
    tolerance,
    torch,
    transformers,
)
from support import exact

pytest.importorskip("transformers.integrations.moe")
import gemmsmith.transformers  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*in a wider type")
Module = torch.nn.Module

SIZES = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "head_dim": 32,
    "initializer_range": 0.1,
    "pad_token_id": 0,
}
ROUTED = SIZES | {"num_experts_per_tok": 2, "moe_intermediate_size": 96}
FAMILIES = {
    "Qwen3Moe": ROUTED | {"num_experts": 4},
    "Mixtral": ROUTED | {"num_local_experts": 4},
    "GptOss": ROUTED | {"num_local_experts": 4, "initializer_range": 0.4},
    "DeepseekV3": ROUTED
    | {
        "n_routed_experts": 4,
        "first_k_dense_replace": 0,
        "n_group": 1,
        "topk_group": 1,
        "num_key_value_heads": 2,
    }
    | {
        "q_lora_rank": 32,
        "kv_lora_rank": 32,
        "qk_rope_head_dim": 32,
        "qk_nope_head_dim": 32,
        "v_head_dim": 32,
    },
    "NemotronH": ROUTED
    | {"n_routed_experts": 4, "layers_block_type": ["moe"], "moe_shared_expert_intermediate_size": 32},
    "Llama4": ROUTED | {"num_local_experts": 4, "intermediate_size_mlp": 96},
}


def make(family: str, device: str = "cpu", dtype: torch.dtype = torch.float32, **changes: object) -> Module:
    """It has one layer of experts, so no rounding there can change a routing."""
    kind = getattr(transformers, family + "ForCausalLM")
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "vocab_size": 99}
    model = build(kind, kind.config_class(**sizes | FAMILIES[family] | changes), device, dtype)
    model.config.use_cache = False
    with torch.no_grad():
        for parameter in experts_of(model).parameters():
            parameter.normal_(0, model.config.initializer_range)
    return model


def name_of_experts(model: Module) -> str:
    return next(name for name, _ in model.named_modules() if name.endswith(".experts"))


def experts_of(model: Module) -> Module:
    return model.get_submodule(name_of_experts(model))


def only_experts(plain: Module, quantization: str | None) -> Module:
    others = [name for name, each in plain.named_modules() if isinstance(each, torch.nn.Linear)]
    return optimized(plain, quantization, skip=others, fuse_norms=False)


def with_weights_of(model: Module, plain: Module) -> Module:
    """A plain model whose experts hold the values that those of `model` stand for."""
    reference = copy.deepcopy(plain)
    for name, parameter in experts_of(reference).named_parameters():
        parameter.data.copy_(experts_of(model).get_parameter(name))
    return reference


def layers_run(run: Callable[[], object]) -> int:
    calls = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator: Callable, _: object, args: tuple, kwargs: dict) -> object:
            calls.append(str(operator))
            return operator(*args, **kwargs)

    with torch.no_grad(), Watch():
        run()
    return calls.count("gemmsmith.experts.default")


def runs_ours(model: Module) -> bool:
    return layers_run(lambda: model(tokens_for(model))) == 1


def routing_for(module: Module, device: str = "cpu") -> tuple[torch.Tensor, ...]:
    width = module.down_proj.shape[2 if module.is_transposed else 1]
    router, ids = torch.rand(7, len(module.down_proj), device=device).topk(2)
    return torch.randn(7, width, device=device), ids, router


@pytest.mark.parametrize("family", [each for each in FAMILIES if each != "Llama4"])
def test_the_registered_implementation(device: str, family: str, tmp_path: Path) -> None:
    plain = make(family, device)
    plain.save_pretrained(tmp_path)
    model = type(plain).from_pretrained(tmp_path, experts_implementation="gemmsmith").to(device)
    model.config.use_cache = False
    assert runs_ours(model) and distance(logits_of(model), logits_of(plain)) < 1e-5


@pytest.mark.parametrize("quantization", [None, *SCHEMES])
@pytest.mark.parametrize("family", FAMILIES)
def test_optimize(device: str, family: str, quantization: str | None) -> None:
    plain = make(family, device)
    model = only_experts(plain, quantization)
    entries = [each for each in model.gemmsmith_report.entries if ".experts." in each.name]
    assert sum(each.weights for each in entries) == sum(
        each.numel() for each in experts_of(plain).parameters()
    )
    assert {(each.converted, each.quantization, each.reason) for each in entries} == {
        (True, SCHEMES.get(quantization), None)
    }
    assert runs_ours(model)
    bound = tolerance(quantization, device)
    if quantization and family == "Llama4":
        # Its plain form has no place at which the hidden values could be rounded.
        plain, bound = with_weights_of(model, plain), 0.08
    elif quantization:
        emulate_experts(experts_of(plain), quantization)
    assert distance(logits_of(model), logits_of(plain)) < bound


def test_each_element_of_gpt_oss(device: str) -> None:
    module = experts_of(only_experts(make("GptOss", device, torch.bfloat16), "mxfp4"))
    x, ids, router = routing_for(module, device)
    x, ids[0, 0] = x.bfloat16(), len(module.down_proj)
    weights = (exact(each.clone().mT.contiguous()) for each in (module.gate_up_proj, module.down_proj))
    biases = {"w1_bias": exact(module.gate_up_proj_bias), "w2_bias": exact(module.down_proj_bias)}
    form = {"interleaved": True, "gate_slope": 1.702, "gate_limit": 7, "up_offset": 1}
    expect_layer(module(x, ids, router), exact(x), *weights, exact(ids), exact(router), **biases, **form)


def opted_in() -> list[tuple[str, str]]:
    files = sorted(Path(transformers.__file__).parent.glob("models/*/modeling_*.py"))
    pattern = re.compile(r"^@use_experts_implementation.*\nclass (\w+)", re.MULTILINE)
    return [
        (f"{path.parent.name}.{path.stem}", name)
        for path in files
        for name in pattern.findall(path.read_text())
    ]


class AnyConfig(SimpleNamespace):
    """It answers to each family's names for the sizes."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        if "swiglu_limits" in name:
            return [1.5]
        return "silu" if "act" in name else 1.5 if "swiglu" in name else 4 if "experts" in name else 16


def test_every_class_that_uses_the_interface() -> None:
    classes = opted_in()
    assert len(classes) > 50
    for home, name in classes:
        kind = getattr(importlib.import_module("transformers.models." + home), name)
        layer = inspect.signature(kind.__init__).parameters.get("layer_idx")
        sizes = [16] if name == "Ernie4_5_VLMoeMoeExperts" else [0] if layer else []
        plain = kind(AnyConfig(_experts_implementation="eager"), *sizes).requires_grad_(False)
        for parameter in plain.parameters():
            parameter.normal_()
        module, routing = optimized(plain), routing_for(plain)
        # Some have a norm after each expert, or a soft cap in their activation.
        is_ours = not name.startswith(("Ergo", "MuseSpark", "Inkling2", "BailingHybrid", "Step3p7"))
        assert layers_run(lambda: module(*routing)) == is_ours, name  # noqa: B023
        assert distance(module(*routing), plain(*routing)) < 1e-5, name


@pytest.mark.parametrize("family", ["Mixtral", "NemotronH"])
def test_an_activation_is_ours_exactly_or_refused(family: str) -> None:
    gelus = {
        "gelu",
        "gelu_python",
        "gelu_fast",
        "gelu_new",
        "gelu_pytorch_tanh",
        "gelu_python_tanh",
        "gelu_accurate",
    }
    ours = gelus | {"silu", "swish"} | ({"quick_gelu"} if family == "Mixtral" else {"relu", "relu2"})
    plain = experts_of(make(family)).requires_grad_(False)
    routing = routing_for(plain)
    for name in sorted(ours | {"gelu_10", "hardswish", "linear", "mish", "relu", "relu6", "sigmoid", "tanh"}):
        plain.act_fn, plain.config._experts_implementation = transformers.activations.ACT2FN[name], "eager"
        expected, module = plain(*routing), optimized(plain)
        assert distance(module(*routing), expected) < 1e-5
        assert (module.gemmsmith_report.converted_share == 1) == (name in ours), name
        plain.config._experts_implementation = "gemmsmith"
        if name in ours:
            assert distance(plain(*routing), expected) < 1e-5
        else:
            assert "left: their activation is none" in str(module.gemmsmith_report)
            with pytest.raises(Unsupported, match=f"{family}Experts: their activation"):
                plain(*routing)


@pytest.mark.parametrize(("name", "step"), [("has_post_expert_norm", True), ("norm", torch.nn.RMSNorm(8))])
def test_experts_with_a_further_step_are_left(name: str, step: object) -> None:
    """Later versions of transformers have classes that normalise each expert's result."""
    plain = experts_of(make("Mixtral")).requires_grad_(False)
    setattr(plain, name, step)
    report = optimized(plain, "int8").gemmsmith_report
    assert report.converted_share == 0 and f"our kernels lack their {name}" in str(report)
    plain.config._experts_implementation = "gemmsmith"
    with pytest.raises(Unsupported, match=f"lack their {name}"):
        plain(*routing_for(plain))


def doubled(_: Module, inputs: object, output: torch.Tensor) -> torch.Tensor:
    return 2 * output


CHANGES: dict[str, tuple[str, Callable[[Module], object]]] = {
    "hook": ("Mixtral", lambda module: module.register_forward_hook(doubled)),
    "hook in Llama 4": ("Llama4", lambda module: module.register_forward_hook(doubled)),
    "hook on the activation": ("Mixtral", lambda module: module.act_fn.register_forward_hook(doubled)),
    "another activation": ("Mixtral", lambda module: setattr(module, "act_fn", torch.nn.GELU())),
    "an unknown activation": ("Llama4", lambda module: setattr(module, "act_fn", torch.nn.Tanh())),
    "another limit": ("GptOss", lambda module: setattr(module, "limit", 0.5)),
    "another gate": ("Mixtral", lambda module: setattr(module, "_apply_gate", lambda sums: sums[:, ::2] * 1)),
    "write": ("GptOss", lambda module: module.down_proj.data[1:].mul_(-2)),
    "data": ("GptOss", lambda module: setattr(module.gate_up_proj, "data", -module.gate_up_proj.data)),
    "parameter": (
        "Mixtral",
        lambda module: setattr(module, "down_proj", torch.nn.Parameter(-module.down_proj)),
    ),
}


@pytest.mark.parametrize("quantization", [None, "int8", "mxfp4"])
@pytest.mark.parametrize("change", CHANGES)
def test_later_changes_apply(change: str, quantization: str | None) -> None:
    family, apply = CHANGES[change]
    model = only_experts(plain := make(family), quantization)
    reference, before = with_weights_of(model, plain), logits_of(model)
    apply(experts_of(model))
    apply(experts_of(reference))
    error = distance(logits_of(model), logits_of(reference))
    assert error < tolerance(quantization, "cpu") and error < distance(before, logits_of(reference)) / 3


@pytest.mark.parametrize("quantization", [None, "fp8", "mxfp4"])
@pytest.mark.parametrize("family", ["Qwen3Moe", "GptOss", "Llama4"])
def test_gradients(device: str, family: str, quantization: str | None) -> None:
    model = only_experts(plain := make(family, device), quantization)
    reference = with_weights_of(model, plain)
    for each in (model, reference):
        each(tokens_for(each), labels=tokens_for(each)).loss.backward()
    for name, parameter in model.named_parameters():
        if quantization and ".experts." in name:
            assert parameter.grad is None
        else:
            assert distance(parameter.grad, reference.get_parameter(name).grad) < 1e-4, name


@pytest.mark.parametrize("quantization", [None, "fp8_block", "mxfp4"])
@pytest.mark.parametrize("family", ["Qwen3Moe", "GptOss", "Llama4"])
def test_copies_moves_and_states(device: str, family: str, quantization: str | None) -> None:
    model = only_experts(plain := make(family), quantization).to(device)
    expected, module = logits_of(model), experts_of(model)
    assert module.down_proj.shape == experts_of(plain).down_proj.shape
    assert module.down_proj.stride(2 if family == "Qwen3Moe" else 1) == 1
    other = only_experts(make(family, device), quantization)
    other.load_state_dict(model.state_dict())
    from_values = only_experts(make(family, device), quantization)
    from_values.load_state_dict(plain.state_dict())
    for each in (
        other,
        from_values,
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        model.double().float(),
    ):
        assert runs_ours(each) and torch.equal(logits_of(each), expected)
    if quantization:
        for refusing in (plain, only_experts(plain, None), only_experts(plain, "int8")):
            with pytest.raises(RuntimeError, match=r"experts\.gate_up_proj"):
                refusing.load_state_dict(model.state_dict(), strict=False)
        reference = with_weights_of(model, plain.to(device))
        assert type(module.unpack().down_proj) is torch.nn.Parameter
        assert distance(logits_of(model), logits_of(reference)) < 1e-5
    assert runs_ours(model.bfloat16()) and logits_of(model).dtype == torch.bfloat16


@pytest.mark.parametrize(
    ("quantization", "alone"), [(None, False), ("int8", False), ("fp8_block", True), ("mxfp4", True)]
)
@pytest.mark.parametrize("family", FAMILIES)
def test_save_pretrained(family: str, quantization: str | None, alone: bool, tmp_path: Path) -> None:
    pytest.importorskip("compressed_tensors")
    plain = make(family)
    model = (only_experts if alone else optimized)(plain, quantization)
    model.save_pretrained(tmp_path)
    loaded, faults = type(plain).from_pretrained(tmp_path, output_loading_info=True)
    assert not any(faults.values()), faults
    found = experts_of(loaded)
    if isinstance(found, torch.nn.ModuleList):
        up = torch.stack([torch.cat((each.gate_proj.weight, each.up_proj.weight)).T for each in found])
        found = SimpleNamespace(
            gate_up_proj=up, down_proj=torch.stack([each.down_proj.weight.T for each in found])
        )
    for name, parameter in experts_of(model).named_parameters():
        assert torch.equal(getattr(found, name), parameter), name


def test_llama_4_loads_with_its_experts_apart(tmp_path: Path) -> None:
    model = optimized(make("Llama4"), "int8_weight")
    model.save_pretrained(tmp_path)
    loaded = gemmsmith.torch.from_pretrained(tmp_path, quiet=True)
    for name, parameter in experts_of(model).named_parameters():
        assert torch.equal(experts_of(loaded).get_parameter(name), parameter), name
    assert runs_ours(loaded) and distance(logits_of(loaded), logits_of(model)) < 0.01


@pytest.mark.parametrize("how", ["registered", None, "fp8", "mxfp4"])
@pytest.mark.parametrize("family", ["Qwen3Moe", "GptOss"])
def test_compiled(device: str, family: str, how: str | None) -> None:
    model = make(family, device)
    if how == "registered":
        model.set_experts_implementation("gemmsmith")
    else:
        model = only_experts(model, how)
    module, graphs = experts_of(model), []
    routing = routing_for(module, device)

    def backend(graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Callable[..., object]:
        graphs.append(graph.code)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    # Without optimize, the first call has to leave the graph to try the activation.
    compiled = torch.compile(module, fullgraph=how != "registered", backend=backend)
    with torch.no_grad():
        assert torch.equal(compiled(*routing), module(*routing)) and "gemmsmith.experts" in "".join(graphs)
        module.limit = 0.5
        assert torch.equal(module(*routing), compiled(*routing))


def test_a_whole_llama_4_is_compiled() -> None:
    model = optimized(make("Llama4"), "int8")
    torch.compiler.reset()
    with torch.no_grad():
        found = torch.compile(model, fullgraph=True, backend="aot_eager")(tokens_for(model)).logits
    assert distance(found, logits_of(model)) < 1e-5


@pytest.mark.parametrize("quantization", [None, "int8"])
def test_an_adapter_on_the_experts(quantization: str | None) -> None:
    peft = pytest.importorskip("peft")
    model = only_experts(plain := make("Qwen3Moe"), quantization)
    pair, before = [], logits_of(model)
    for each in (with_weights_of(model, plain), model):
        torch.manual_seed(1)
        names = ["experts.gate_up_proj", "experts.down_proj"]
        config = peft.LoraConfig(target_modules=[], target_parameters=names, init_lora_weights=False)
        pair.append(peft.get_peft_model(each, config))
    expected = logits_of(pair[0])
    assert distance(logits_of(pair[1]), expected) < 1e-5 and distance(before, expected) > 0.1
    assert distance(logits_of(pair[1].merge_and_unload()), expected) < tolerance(quantization, "cpu")


def test_the_report_says_why_experts_were_left() -> None:
    model = decoder(family="Mixtral", num_hidden_layers=4)
    _, hooked, wide, _ = (layer.mlp.experts for layer in model.model.layers)
    hooked.act_fn.register_forward_hook(doubled)
    wide.double()
    report = gemmsmith.torch.optimize(model, "int8", skip=["*.0.mlp"], quiet=True).gemmsmith_report
    assert [each.reason for each in report.entries if each.name.endswith("experts.down_proj")] == [
        "skipped",
        "their activation is hooked, patched or has parameters",
        "their weights are torch.float64",
        None,
    ]
