"""A model stays a model after optimize."""

import copy
import gc
import io
import json
import pickle
import runpy
import threading
import weakref
from pathlib import Path

import pytest

from models import (
    SCHEMES,
    SIZES,
    SOME_SCHEMES,
    TOUCHES,
    decoder,
    distance,
    is_fused,
    logits_of,
    optimized,
    pair,
    tokens_for,
    tolerance,
)
from support import SOURCE

torch = pytest.importorskip("torch")
from gemmsmith.torch import optimize  # noqa: E402

Module = torch.nn.Module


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
