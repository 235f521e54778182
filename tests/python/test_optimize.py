"""A model stays a model after optimize."""

import copy
import gc
import io
import json
import pickle
import runpy
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

import pytest

import gemmsmith
from models import (
    SCHEMES,
    SIZES,
    build,
    count_products,
    decoder,
    distance,
    emulated,
    is_fused,
    logits_of,
    optimized,
    tokens_for,
    tolerance,
    transformers,
)
from support import SOURCE, torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import _devices, optimize  # noqa: E402

Module = torch.nn.Module
SOME_SCHEMES = pytest.mark.parametrize("quantization", [None, "int8", "mxfp4"])


def pair(device: str, quantization: str | None, **changes: object) -> tuple[Module, Module]:
    """An optimized model, and a plain one that computes the same."""
    plain = decoder(device, **changes)
    model = optimized(plain, quantization)
    return model, emulated(plain, model, quantization) if quantization else plain


@pytest.mark.parametrize("quantization", [None, *SCHEMES])
@pytest.mark.parametrize("family", ["Llama", "Mistral", "Qwen2", "Qwen3"])
def test_fusing_changes_nothing(device: str, family: str, quantization: str | None) -> None:
    model, plain = pair(device, quantization, family=family)
    assert is_fused(model) == (quantization != "fp8_tensor")
    assert distance(logits_of(model), logits_of(plain)) < tolerance(quantization, device)
    x = torch.randn(3, 128, device=device)
    for name in ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj", "mlp.up_proj"):
        found, expected = (each.model.layers[0].get_submodule(name)(x) for each in (model, plain))
        assert found.is_contiguous() and distance(found, expected) < 2e-3


def test_parameters_and_classes_stay(device: str) -> None:
    model = decoder(device, tie_word_embeddings=True)
    parameters, kinds = dict(model.named_parameters()), [type(each) for each in model.modules()]
    state = copy.deepcopy(model.state_dict())
    assert optimize(optimize(model, force_kernels=True), force_kernels=True) is model and is_fused(model)
    assert all(each is parameters.pop(name) for name, each in model.named_parameters()) and not parameters
    assert all(map(isinstance, model.modules(), kinds))
    assert model.lm_head.weight is model.model.embed_tokens.weight
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def test_quantizing_lets_go_of_the_plain_weights() -> None:
    model = optimized(decoder())
    plain = [
        weakref.ref(each.untyped_storage()) for each in model.model.layers.parameters() if each.dim() == 2
    ]
    expected = logits_of(optimized(model, "int8"))
    optimize(model, "int8")
    assert len(plain) == 7 and all(each() is None for each in plain)
    assert is_fused(model) and torch.equal(logits_of(model), expected)
    alive = weakref.ref(model)
    gc.disable()
    try:
        del model
        assert alive() is None
    finally:
        gc.enable()


class Doubling(Module):
    def __init__(self, inner: Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 2 * self.inner(x)


def double_forward(layer: Module) -> None:
    plain = layer.forward
    layer.forward = lambda x: 2 * plain(x)


TOUCHES = {
    "hook": lambda parent, name: parent.get_submodule(name).register_forward_hook(lambda _, x, y: 2 * y),
    "pre-hook": lambda parent, name: parent.get_submodule(name).register_forward_pre_hook(lambda _, x: -x[0]),
    "wrap": lambda parent, name: setattr(parent, name, Doubling(parent.get_submodule(name))),
    "forward": lambda parent, name: double_forward(parent.get_submodule(name)),
    "write": lambda parent, name: parent.get_submodule(name).weight.data.mul_(-2),
    "data": lambda parent, name: setattr(w := parent.get_submodule(name).weight, "data", -2 * w.data),
    "parameter": lambda parent, name: setattr(
        layer := parent.get_submodule(name), "weight", torch.nn.Parameter(-2 * layer.weight)
    ),
    "bias": lambda parent, name: setattr(b := parent.get_submodule(name).bias, "data", 1 - b.data),
    "no bias": lambda parent, name: setattr(parent.get_submodule(name), "bias", None),
}


@SOME_SCHEMES
@pytest.mark.parametrize("touch", TOUCHES)
@pytest.mark.parametrize("place", ["self_attn.q_proj", "self_attn.v_proj", "mlp.up_proj"])
def test_touched_layers_act_as_in_the_plain_model(
    device: str, quantization: str | None, touch: str, place: str
) -> None:
    models = pair(device, quantization, initializer_range=0.05)
    before = logits_of(models[0])
    parent, name = place.split(".")
    for each in models:
        TOUCHES[touch](each.model.layers[0].get_submodule(parent), name)
    found, expected = map(logits_of, models)
    assert distance(found, expected) < tolerance(quantization, device)
    assert distance(found, expected) < distance(found, before)


def test_other_changes_to_a_fused_module_apply(monkeypatch: pytest.MonkeyPatch) -> None:
    def transpose(block: Module) -> None:
        block.mlp.up_proj.weight.data = block.mlp.up_proj.weight.data.view(128, 256).T

    def swap(block: Module) -> None:
        block.mlp.gate_proj, block.mlp.up_proj = block.mlp.up_proj, block.mlp.gate_proj

    for change in (
        transpose,
        swap,
        lambda block: setattr(block.mlp, "act_fn", torch.nn.Tanh()),
        lambda block: block.mlp.act_fn.register_forward_hook(lambda _, x, y: -y),
        lambda block: torch.nn.utils.parametrize.register_parametrization(
            block.mlp.up_proj, "weight", torch.nn.ReLU()
        ),
        lambda block: block.self_attn.register_forward_pre_hook(
            lambda _, x, named: (x, named | {"hidden_states": -named["hidden_states"]}), with_kwargs=True
        ),
    ):
        model, plain = pair("cpu", None)
        before = logits_of(model)
        change(model.model.layers[0])
        change(plain.model.layers[0])
        assert distance(logits_of(model), logits_of(plain)) < 1e-5 < distance(logits_of(model), before)
    model, plain = pair("cpu", None)
    for name in ("mlp", "input_layernorm"):
        monkeypatch.setattr(type(plain.model.layers[0].get_submodule(name)), "forward", lambda _, x: x / 2)
        assert distance(logits_of(model), logits_of(plain)) < 1e-5


def test_global_hooks_see_every_layer_until_they_are_removed() -> None:
    model, plain = pair("cpu", None)
    calls = []
    with torch.nn.modules.module.register_module_forward_hook(lambda m, *_: calls.append(type(m).__name__)):
        logits_of(model)
        count = len(calls)
        logits_of(plain)
    assert calls[:count] == calls[count:] and is_fused(model)


@SOME_SCHEMES
def test_no_result_outlives_its_call(quantization: str | None) -> None:
    model, plain = pair("cpu", quantization, family="Qwen3")
    attention, h = model.model.layers[0].self_attn, torch.randn(2, 128)
    with attention.q_norm.register_forward_hook(lambda *_: 1 / 0), pytest.raises(ZeroDivisionError):
        logits_of(model)
    with torch.no_grad():
        attention.q_proj(h)
        h.mul_(2)
        assert distance(attention.k_proj(h), plain.model.layers[0].self_attn.k_proj(h)) < 1e-5

    # Each thread stops between q and k until the other has come as far.
    inputs, results, meeting = (
        [tokens_for(model), 20 + tokens_for(model)],
        {},
        threading.Barrier(2, timeout=60),
    )
    run = torch.no_grad()(lambda index: results.update({index: model(inputs[index]).logits}))
    with attention.q_norm.register_forward_hook(lambda *_: [meeting.wait()][1:] or None):
        threads = [threading.Thread(target=run, args=(index,)) for index in range(2)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    with torch.no_grad():
        assert all(torch.equal(results[index], model(inputs[index]).logits) for index in range(2))


@SOME_SCHEMES
def test_copies_and_moves_stay_fused(device: str, quantization: str | None) -> None:
    model, file = optimized(decoder(), quantization), io.BytesIO()
    expected, weight = logits_of(model), model.model.layers[0].mlp.up_proj.weight
    old = weakref.ref(model.model.layers[0].mlp.up_proj.bias.untyped_storage())
    old_weights = weakref.ref(weight.untyped_storage()) if quantization is None else old
    torch.save(model, file)
    file.seek(0)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), torch.load(file, weights_only=False)]
    assert is_fused(model.to(device).half()) and distance(logits_of(model), expected) < 0.02
    assert old() is None and old_weights() is None and model.model.layers[0].mlp.up_proj.weight is weight
    weight.data.zero_()
    for each in copies:
        assert is_fused(each) and torch.equal(logits_of(each), expected)


@SOME_SCHEMES
@pytest.mark.parametrize("assign", [False, True])
def test_loading(device: str, quantization: str | None, assign: bool) -> None:
    plain = decoder(device)
    other = optimized(plain, quantization)
    for source in (plain, other):
        model = optimized(decoder(device), quantization)
        model.load_state_dict(source.state_dict(), assign=assign)
        assert distance(logits_of(model), logits_of(other)) < tolerance(quantization, device)
        assert is_fused(optimize(model, force_kernels=True) if assign else model)


@SOME_SCHEMES
def test_safetensors(device: str, quantization: str | None, tmp_path: Path) -> None:
    from safetensors.torch import load_file, load_model, save_file, save_model

    model, path = optimized(decoder(device), quantization), tmp_path / "model.safetensors"
    for save in (lambda: save_file(model.state_dict(), path), lambda: save_model(model, path)):
        save()
        other = optimized(decoder(device), quantization)
        load_model(other, path)
        assert torch.equal(logits_of(other), logits_of(model))
    if quantization:
        with pytest.raises(RuntimeError, match="size mismatch for model.layers.0.self_attn.q_proj.weight"):
            decoder().load_state_dict(load_file(path), strict=False)


def test_a_state_dict_is_the_weights_memory(device: str) -> None:
    model = optimized(decoder(device))
    entry, layer = model.state_dict()["model.layers.0.mlp.up_proj.weight"], model.model.layers[0].mlp.up_proj
    entry.fill_(3)
    assert (layer.weight == 3).all()
    model.share_memory()
    torch.full((512, 128), 4.0, device=device)
    assert (entry == 3).all() and layer.weight.is_shared() and is_fused(model)


@SOME_SCHEMES
@pytest.mark.parametrize("tied", [False, True])
def test_resizing_the_vocabulary(quantization: str | None, tied: bool) -> None:
    model = optimized(decoder(tie_word_embeddings=tied), quantization)
    before = logits_of(model)
    model.resize_token_embeddings(120, mean_resizing=False)
    assert logits_of(model).shape[-1] == 120 and distance(logits_of(model)[..., :99], before) < 1e-5


@pytest.mark.parametrize("checkpointing", [False, True])
def test_training(device: str, checkpointing: bool) -> None:
    plain = decoder(device).train()
    model = copy.deepcopy(plain)
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, plain)]
    optimize(model, force_kernels=True)
    before = logits_of(model)
    for each, optimizer in zip((model, plain), optimizers, strict=True):
        if checkpointing:
            each.gradient_checkpointing_enable({"use_reentrant": True})
        for _ in range(2):
            each(tokens_for(each), labels=tokens_for(each)).loss.backward()
            optimizer.step()
    assert (
        distance(logits_of(model.eval()), logits_of(plain.eval())) < 1e-4 < distance(logits_of(model), before)
    )
    assert is_fused(model)


@pytest.mark.parametrize("quantization", [None, "fp8"])
def test_autocast(device: str, quantization: str | None) -> None:
    model, plain = pair(device, quantization)
    with torch.autocast(device, torch.bfloat16):
        found, expected = logits_of(model), logits_of(plain)
        assert is_fused(model) == bool(quantization)
    assert found.dtype == torch.bfloat16 and distance(found, expected) < (0.07 if quantization else 0.01)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_fused_norms(device: str, dtype: torch.dtype) -> None:
    original = decoder(device, dtype, "Qwen3").model.norm
    assert type(optimized(original, fuse_norms=False)) is type(original)
    norm, x = optimized(original), torch.randn(3, 5, 256, device=device).bfloat16()[..., :128]
    assert norm.gemmsmith_report.fused == ("",)
    for autocast in (False, True):
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            # The original rounds to bf16 twice.
            torch.testing.assert_close(norm(x), original(x), rtol=2**-6, atol=0)


def test_generation_and_attentions(device: str) -> None:
    models = pair(device, None, family="Qwen3", attn_implementation="eager")
    prompt = tokens_for(models[0])
    assert torch.equal(*(each.generate(prompt, max_new_tokens=4, do_sample=False) for each in models))
    with torch.no_grad():
        torch.testing.assert_close(*(each(prompt, output_attentions=True).attentions for each in models))


def compiled(model: Module, graphs: list) -> Callable:
    def backend(graph: torch.fx.GraphModule, inputs: list) -> Callable:
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    return torch.compile(model, fullgraph=True, backend=backend)


def products_in(graph: torch.fx.GraphModule) -> int:
    return sum(
        str(node.target).startswith("gemmsmith") and "linear" in str(node.target)
        for node in graph.graph.nodes
    )


@SOME_SCHEMES
def test_a_compiled_model_is_fused(device: str, quantization: str | None) -> None:
    model, graphs = optimized(decoder(device), quantization), []
    function, tokens = compiled(model, graphs), tokens_for(model)
    with torch.no_grad():
        assert distance(function(tokens).logits, logits_of(model)) < 1e-6
        assert products_in(graphs[0]) == 4 + 1
        # Otherwise CUDA graphs would copy the weights at every step.
        inputs = [node for node in graphs[0].graph.find_nodes(op="placeholder") if "proj" in node.name]
        assert inputs and all(node.meta["tensor_dict"]["_dynamo_static_input_type"] for node in inputs)
        for touch in ("write", "data", "bias"):
            before = logits_of(model)
            TOUCHES[touch](model.model.layers[0].mlp, "up_proj")
            assert (
                distance(function(tokens).logits, logits_of(model))
                < 1e-4
                < distance(logits_of(model), before)
            )


@SOME_SCHEMES
def test_a_compiled_block_follows_changes_and_gives_gradients(device: str, quantization: str | None) -> None:
    mlp, plain = (each.model.layers[0].mlp for each in pair(device, quantization))
    function, x = compiled(mlp, []), torch.randn(3, 128, device=device, requires_grad=True)
    assert distance(*(torch.autograd.grad(each(x).sum(), x)[0] for each in (function, mlp))) < 1e-5
    with torch.no_grad():
        function(x)
        for touch in ("parameter", "wrap"):
            for each in (mlp, plain):
                TOUCHES[touch](each, "up_proj")
            assert distance(function(x), plain(x)) < tolerance(quantization, device)


@SOME_SCHEMES
def test_blocks_that_are_alike_share_one_compilation(quantization: str | None) -> None:
    model, graphs = optimized(decoder(num_hidden_layers=3), quantization), []
    expected = logits_of(model)
    torch._dynamo.reset()

    def backend(graph: torch.fx.GraphModule, _: list) -> Callable:
        graphs.append(graph)
        return graph

    for block in model.model.layers:
        block.compile(fullgraph=True, backend=backend)
    with torch.no_grad():
        assert distance(model(tokens_for(model), use_cache=False).logits, expected) < 1e-6
    assert len(graphs) == 1


@pytest.mark.parametrize("quantization", [None, "fp8", "mxfp4"])
def test_a_model_that_reads_its_weights_compiles(device: str, quantization: str | None) -> None:
    config = transformers.T5Config(d_model=64, d_ff=96, num_layers=1, num_heads=1, vocab_size=99)
    block = (
        optimized(build(transformers.T5EncoderModel, config, device), quantization).encoder.block[0].layer[1]
    )
    x, graphs, weight = torch.randn(2, 3, 64, device=device), [], block.DenseReluDense.wi.weight

    def read(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, weight) + weight.T[0]

    with torch.no_grad():
        assert distance(compiled(block, graphs)(x), block(x)) < 1e-6
        assert products_in(graphs[0]) == 2 and "real_values" not in graphs[0].code
        assert distance(compiled(read, graphs)(x), read(x)) < 1e-6


@SOME_SCHEMES
def test_gpu_graphs_of_a_compiled_block_see_loaded_weights(quantization: str | None) -> None:
    torch_on("gpu")
    mlp, other = (decoder("cuda", torch.bfloat16).model.layers[0].mlp for _ in range(2))
    torch._dynamo.reset()
    function = torch.compile(optimize(mlp, quantization), fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for step in range(5):
            if step == 4:
                mlp.load_state_dict(other.state_dict())
            x = torch.randn(4, 128, device="cuda", dtype=torch.bfloat16)
            assert torch.equal(function(x), mlp(x))


def reasons_in(model: Module) -> dict[str, str | None]:
    return {
        entry.name.removeprefix("model.layers."): entry.reason for entry in model.gemmsmith_report.entries
    }


def test_the_report_says_what_was_left(capsys: pytest.CaptureFixture[str]) -> None:
    model = decoder(num_hidden_layers=2)
    first, second = model.model.layers
    double_forward(first.mlp.up_proj)
    second.mlp.up_proj.weight.data = second.mlp.gate_proj.weight.data
    first.self_attn.o_proj.to("meta")
    report = optimize(model, "fp8", skip=["*.1.self_attn", "down_proj", "nowhere"]).gemmsmith_report
    assert (
        reasons_in(model).items()
        >= {
            "0.self_attn.q_proj": None,
            "0.self_attn.o_proj": "their weights are on meta",
            "0.mlp.up_proj": "another library has replaced their forward",
            "0.mlp.down_proj": "skipped",
            "1.self_attn.k_proj": "skipped",
            "1.mlp.up_proj": "tied weights",
            "lm_head": "the output head",
            "model.embed_tokens.weight": "embeddings",
        }.items()
    )
    assert second.mlp.up_proj.weight.data_ptr() == second.mlp.gate_proj.weight.data_ptr()
    assert type(second.self_attn.q_proj) is type(first.mlp.down_proj) is torch.nn.Linear
    assert [name for name in report.fused if "norm" not in name] == ["model.layers.0.self_attn"]
    share = (512 + 256) * 129 / model.num_parameters()
    assert report.quantized_share == pytest.approx(share) and report.unmatched == ("nowhere",)
    printed = capsys.readouterr().err
    assert f"{share:.1%}  fp8_rowwise" in printed and "'nowhere' matches no module" in printed
    assert reasons_in(optimize(model, "int8", quiet=True))["0.self_attn.q_proj"] == "quantised already"
    assert first.mlp.down_proj.weight.scheme == "int8" and not capsys.readouterr().err


def test_the_report_counts_what_is_no_linear_layer() -> None:
    config = transformers.GPT2Config(n_embd=64, n_layer=2, n_head=2, vocab_size=99, n_positions=8)
    text = str(optimized(build(transformers.GPT2LMHeadModel, config, "cpu"), "fp8").gemmsmith_report)
    assert "91.9%  left: Conv1D is no torch.nn.Linear" in text
    text = str(optimized(decoder(family="Mixtral"), "fp8").gemmsmith_report)
    assert "86.3%  left: experts" in text and "fused: *.self_attn" in text


def test_products_stay_pytorchs_where_it_has_a_matrix_unit(monkeypatch: pytest.MonkeyPatch) -> None:
    def products(model: Module) -> int:
        return count_products(lambda: model(tokens_for(model)))

    monkeypatch.setattr(_devices, "cpu_flags", lambda: {"avx2", "amx_bf16"})
    monkeypatch.delenv("GEMMSMITH_TABLE", raising=False)
    plain = decoder(dtype=torch.bfloat16)
    model = optimize(copy.deepcopy(plain), fuse_norms=False)
    assert products(model) == 0 and torch.equal(logits_of(model), logits_of(plain))
    assert "do not use this CPU's amx_bf16" in str(model.gemmsmith_report)
    assert model.gemmsmith_report.converted_share == 0
    assert is_fused(model.float()) and products(model.bfloat16()) == 0
    assert products(optimize(copy.deepcopy(plain), "int8")) == 4
    assert products(optimize(copy.deepcopy(plain), force_kernels=True)) == 5


def test_products_stay_pytorchs_on_rocm(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("GEMMSMITH_TABLE", raising=False)
    for version in (None, "7.2"):
        monkeypatch.setattr(torch.version, "hip", version)
        assert bool(_devices.reason_to_defer(torch.device("cuda:0"), torch.float32)) == bool(version)


@pytest.mark.parametrize("here", [False, True])
def test_a_table_for_the_device_overrules_that(
    here: bool, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    row = {
        "device": gemmsmith.find_device("cpu").name if here else "another",
        "key": "n=256 k=512 a=bf16 b=bf16 d=bf16",
        "solution": "cpu.stream_avx2.mr4_mc96_nc4096_kc1024_nb24",
    } | dict.fromkeys(("m", "m_min", "m_max", "us", "baseline_us"), 8)
    path = tmp_path / "table.json"
    path.write_text(json.dumps({"format": "gemmsmith-table", "version": 1, "rows": [row]}))
    monkeypatch.setattr(_devices, "cpu_flags", lambda: {"avx512_bf16"})
    layer = torch.nn.Linear(8, 8, dtype=torch.bfloat16)
    gemmsmith.use_table(path)
    try:
        assert optimize(layer).gemmsmith_report.converted_share == here
    finally:
        gemmsmith.use_table(None)
    monkeypatch.setenv("GEMMSMITH_TABLE", f"{path}:none")
    assert optimize(layer).gemmsmith_report.converted_share == here


def test_the_benchmark_runs(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    (tmp_path / "sizes.json").write_text(json.dumps(SIZES))
    flags = "--config sizes.json --device cpu --layers 1 --batches 2 --rounds 1 --logits logits.pt --json"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["decode.py", *flags.split(), "--optimize", "--host-cost"])
    runpy.run_path(str(SOURCE / "bench" / "decode.py"), run_name="__main__")
    results = json.loads(capsys.readouterr().out)
    (step,) = results["steps"]
    assert 0 < step["optimized_error"] < 2 * step["error"] < 2**-4 and results["host_cost"] > 0
    assert torch.load("logits.pt")[2].shape == (2, 1, SIZES["vocab_size"])
