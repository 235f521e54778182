"""Linear and optimize."""

import copy
import json
import runpy
import weakref
from pathlib import Path

import pytest

from gemmsmith import InputError, quantize
from support import SOURCE, decoded, exact, expect_product, torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import Linear, optimize  # noqa: E402

SIZES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "vocab_size": 99,
}


def make_model(family: str, device: str, dtype: object = torch.float32, **changes: object) -> torch.nn.Module:
    transformers = pytest.importorskip("transformers")
    config = getattr(transformers, family + "Config")(**SIZES | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).to(device).eval()
    for name, parameter in model.named_parameters():
        if parameter.dim() == 1:
            torch.nn.init.normal_(parameter, mean=float("norm" in name), std=0.1)
    return model


def logits_of(model: torch.nn.Module) -> torch.Tensor:
    with torch.inference_mode():
        return model(torch.arange(12, device=model.device).reshape(2, 6)).logits


def expect_equal(found: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> None:
    assert list(found) == list(expected)
    for key, tensor in expected.items():
        assert found[key].dtype == tensor.dtype and torch.equal(found[key].float(), tensor.float()), key


def test_linear_trains_until_it_is_packed(device: str) -> None:
    layer, x = Linear(32, 16, device=device, activation="swiglu"), torch.randn(5, 32, device=device)
    layer(x).sum().backward()
    assert layer.weight.grad.abs().sum() > 0 and layer.bias.grad.abs().sum() > 0
    with torch.autocast(device, torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16
    state = layer.state_dict()
    assert layer.pack() is layer and not list(layer.parameters())
    expect_equal(layer.state_dict(), state)
    expect_product(layer(x), exact(x), exact(state["weight"]).T, exact(state["bias"]), activation="swiglu")


@pytest.mark.parametrize(
    ("quantization", "scheme"),
    [("fp8", "fp8_rowwise"), ("fp8_tensor",) * 2, ("fp8_block",) * 2, ("int8",) * 2, ("mxfp4",) * 2],
)
def test_quantized_linear(device: str, quantization: str, scheme: str) -> None:
    plain = torch.nn.Linear(256, 144, dtype=torch.bfloat16)
    layer = Linear.from_linear(plain, quantization).to(device)
    x = torch.randn(7, 256, device=device, dtype=torch.bfloat16)
    tokens = exact(x) if scheme == "mxfp4" else decoded(*quantize(x, scheme), scheme)
    weights = decoded(*quantize(plain.weight, scheme, weight=True), scheme)
    expect_product(layer(x), tokens, weights.T, exact(plain.bias), fp8=scheme.startswith("fp8"))
    assert list(layer.state_dict()) == ["weight", "weight_scale", "bias"]
    for source in (plain, layer):
        other = Linear(256, 144, device=device, dtype=torch.bfloat16, quantization=quantization)
        other.load_state_dict(source.state_dict())
        assert torch.equal(other(x), layer(x))
    assert layer.float()(x.float()).dtype == torch.float32


def test_loading_reports_faults_and_keeps_the_weights() -> None:
    layer = Linear(32, 8, quantization="int8")
    state = layer.state_dict()
    for message, wrong in {
        r"weight is torch.int8 \[4, 32\], but must be torch.int8 \[8, 32\]": state
        | {"weight": state["weight"][:4]},
        "weight is torch.uint8": state | {"weight": state["weight"].view(torch.uint8)},
        'Missing.*"weight_scale"': {"weight": state["weight"], "bias": state["bias"]},
        'Unexpected.*"other"': state | {"other": state["bias"]},
    }.items():
        with pytest.raises(RuntimeError, match=message):
            layer.load_state_dict(wrong)
    expect_equal(layer.state_dict(), state)
    with pytest.raises(InputError, match="'int3'"):
        Linear(32, 8, quantization="int3")


@pytest.mark.parametrize(
    ("family", "changes"),
    [("Llama", {"attention_bias": True, "mlp_bias": True}), ("Mistral", {}), ("Qwen2", {}), ("Qwen3", {})],
)
def test_optimize(device: str, family: str, changes: dict[str, bool], tmp_path: Path) -> None:
    original = make_model(family, device, **changes)
    model = copy.deepcopy(original)
    plain = [weakref.ref(each.weight) for each in model.modules() if isinstance(each, torch.nn.Linear)]
    assert optimize(optimize(model)) is model
    assert len(plain) == 15 and not any(weight() is not None for weight in plain)
    torch.testing.assert_close(logits_of(model), logits_of(original))
    expect_equal(model.state_dict(), original.state_dict())

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], acc_events=True) as profile:
        model(torch.zeros(1, 2, dtype=torch.long, device=device)).logits.sum().backward()
    assert sum(event.name == "gemmsmith::linear" for event in profile.events()) == 2 * (4 + 1) + 1
    original(torch.zeros(1, 2, dtype=torch.long, device=device)).logits.sum().backward()
    gradients = [each.model.embed_tokens.weight.grad for each in (model, original)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)

    other = make_model(family, device, **changes)
    model.load_state_dict(other.state_dict())
    model.save_pretrained(tmp_path)
    for loaded in (model, copy.deepcopy(model).cpu(), type(model).from_pretrained(tmp_path)):
        torch.testing.assert_close(logits_of(loaded).cpu(), logits_of(other).cpu())


@pytest.mark.parametrize("quantization", ["fp8", "fp8_tensor", "fp8_block", "int8", "mxfp4"])
def test_fusing_quantized_layers_changes_nothing(device: str, quantization: str) -> None:
    model = make_model("Qwen3", device)
    apart = copy.deepcopy(model)
    for block in apart.model.layers:
        for parent in (block.self_attn, block.mlp):
            for name, layer in list(parent.named_children()):
                if isinstance(layer, torch.nn.Linear):
                    setattr(parent, name, Linear.from_linear(layer, quantization))
    optimize(model, quantization)
    expect_equal(model.state_dict(), apart.state_dict())
    model.load_state_dict(apart.state_dict())
    x = torch.randn(3, 128, device=device)
    for name in ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.up_proj", "mlp"):
        found, expected = (each.model.layers[0].get_submodule(name)(x) for each in (model, apart))
        # Between the MLP's two products, a last bit can change a code.
        tolerance = float(expected.abs().max()) * (2**-6 if name == "mlp" else 2**-10)
        torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)


def test_optimize_keeps_ties_hooks_and_other_activations() -> None:
    model = make_model("Llama", "cpu", tie_word_embeddings=True, hidden_act="gelu")
    expected, calls = logits_of(model), []
    first, second = model.model.layers
    first.self_attn.k_proj.register_forward_hook(lambda *_: calls.append(1))
    first.mlp.up_proj.forward = first.mlp.up_proj.forward
    with pytest.warns(UserWarning, match="left 1 linear layers.*layers.0.mlp.up_proj"):
        optimize(model, skip=["*.1.self_attn"])
    torch.testing.assert_close(logits_of(model), expected)
    assert model.lm_head.weight is model.model.embed_tokens.weight and calls == [1]
    assert type(second.self_attn.q_proj) is torch.nn.Linear and isinstance(second.mlp.up_proj, Linear)


@pytest.mark.parametrize("family", ["Mixtral", "Qwen3Moe"])
def test_optimize_around_experts(family: str) -> None:
    model = make_model(family, "cpu", num_local_experts=2, num_experts_per_tok=1, mlp_only_layers=[0])
    expected, attention = logits_of(model), optimize(model).model.layers[0].self_attn
    assert attention.q_proj.packed is attention.v_proj.packed
    torch.testing.assert_close(logits_of(model), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_fused_norms(device: str, dtype: torch.dtype) -> None:
    original = make_model("Qwen3", device, dtype).model.norm
    assert type(optimize(original, fuse_norms=False)).__name__ == "Qwen3RMSNorm"
    norm, x = optimize(copy.deepcopy(original)), torch.randn(3, 5, 256, device=device).bfloat16()[..., :128]
    assert type(norm) is not type(original)
    for autocast in (False, True):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            # The original rounds to bf16 twice.
            torch.testing.assert_close(norm(x), original(x), rtol=2**-6, atol=0)


def test_fused_layers_may_be_called_alone() -> None:
    original = make_model("Qwen3", "cpu").model.layers[0].self_attn
    attention = optimize(copy.deepcopy(original))
    x, y = torch.randn(2, 3, 128)
    for name, input in [("q_proj", x), ("k_proj", y), ("v_proj", x), ("v_proj", y), ("k_proj", x)]:
        torch.testing.assert_close(getattr(attention, name)(input), getattr(original, name)(input))


def test_an_optimized_model_compiles_and_generates(device: str) -> None:
    original = make_model("Qwen3", device, num_hidden_layers=1)
    model, prompt = optimize(copy.deepcopy(original)), torch.arange(5, device=device)[None]
    found, expected = (each.generate(prompt, max_new_tokens=4, do_sample=False) for each in (model, original))
    assert torch.equal(found, expected)
    graphs = []
    with torch.no_grad():
        function = torch.compile(
            model, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
        )
        torch.testing.assert_close(function(prompt).logits, original(prompt).logits)
    assert sum("gemmsmith.linear" in str(node.target) for node in graphs[0].graph.nodes) == 4 + 1
    # Otherwise CUDA graphs would copy the weights at every step.
    weights = [node for node in graphs[0].graph.find_nodes(op="placeholder") if "packed" in node.name]
    assert len(weights) == 5 and all(
        node.meta["tensor_dict"]["_dynamo_static_input_type"] for node in weights
    )


def test_gpu_graphs_of_a_compiled_block_see_loaded_weights() -> None:
    torch_on("gpu")
    mlp, other = (make_model("Qwen3", "cuda", torch.bfloat16).model.layers[0].mlp for _ in range(2))
    function = torch.compile(optimize(mlp, "fp8"), fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for step in range(5):
            if step == 4:
                mlp.load_state_dict(other.state_dict())
            x = torch.randn(4, 128, device="cuda", dtype=torch.bfloat16)
            assert torch.equal(function(x), mlp(x))


def test_the_benchmark_runs(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    pytest.importorskip("transformers")
    (tmp_path / "sizes.json").write_text(json.dumps(SIZES))
    flags = "--config sizes.json --device cpu --layers 1 --batches 2 --rounds 1 --logits logits.pt --json"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["decode.py", *flags.split(), "--optimize", "--host-cost"])
    runpy.run_path(str(SOURCE / "bench" / "decode.py"), run_name="__main__")
    results = json.loads(capsys.readouterr().out)
    (step,) = results["steps"]
    assert 0 < step["optimized_error"] < 2 * step["error"] < 2**-4 and results["host_cost"] > 0
    assert torch.load("logits.pt")[2].shape == (2, 1, SIZES["vocab_size"])
