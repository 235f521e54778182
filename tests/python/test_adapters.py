"""peft's LoRA, added before or after optimize."""

import copy
from pathlib import Path

import pytest

from models import (
    SCHEMES,
    decoder,
    distance,
    emulated,
    is_fused,
    logits_of,
    optimized,
    tokens_for,
    tolerance,
    torch,
)

peft = pytest.importorskip("peft")
from gemmsmith.torch import optimize  # noqa: E402


def with_lora(model: torch.nn.Module, strength: float = 0.07, **options: object) -> torch.nn.Module:
    """The same random adapter for every model."""
    targets = ["q_proj", "v_proj", "gate_proj", "up_proj", "down_proj"]
    adapted = peft.get_peft_model(
        model, peft.LoraConfig(r=4, lora_alpha=4, target_modules=targets, **options)
    )
    generator = torch.Generator().manual_seed(3)
    for name, parameter in adapted.named_parameters():
        if "lora_A" in name or "lora_B" in name:
            parameter.data.copy_(torch.randn(parameter.shape, generator=generator) * strength)
    return adapted


@pytest.mark.parametrize("quantization", [None, *SCHEMES])
@pytest.mark.parametrize("first", ["optimize", "adapter"])
def test_lora_applies_and_merges(device: str, quantization: str | None, first: str, tmp_path: Path) -> None:
    plain = decoder(device)
    model = optimized(plain, quantization)
    base = logits_of(model)
    expected = logits_of(with_lora(emulated(plain, model, quantization)))
    model = (
        with_lora(model) if first == "optimize" else optimized(with_lora(copy.deepcopy(plain)), quantization)
    )
    assert distance(logits_of(model), expected) < tolerance(quantization, device)
    with model.disable_adapter():
        assert distance(logits_of(model), base) < tolerance(quantization, device)

    merged = model.merge_and_unload()
    # The merged weights are rounded again.
    bound = {None: 1e-5, "int8": 0.03, "mxfp4": 0.2}.get(quantization, 0.1)
    assert distance(logits_of(merged), expected) < bound < distance(base, expected) / 1.5
    assert is_fused(optimize(merged, force_kernels=True)) == (quantization != "fp8_tensor")
    if quantization != "mxfp4":
        merged.save_pretrained(tmp_path)
        loaded = type(plain).from_pretrained(tmp_path).to(device)
        assert distance(logits_of(loaded), expected) < bound


@pytest.mark.parametrize("quantization", ["fp8", "mxfp4"])
@pytest.mark.parametrize(("safe", "dora"), [(False, False), (True, False), (False, True)])
def test_a_faint_adapter_survives_the_merge(quantization: str, safe: bool, dora: bool) -> None:
    model = optimized(decoder(), quantization)
    layer = model.model.layers[0].mlp.up_proj
    before, adapted = layer.weight.clone(), with_lora(model, 0.01, use_dora=dora)
    wanted = model.model.layers[0].mlp.up_proj.get_delta_weight("default").detach()
    adapted.merge_and_unload(safe_merge=safe)
    assert 0.75 < ((layer.weight - before) * wanted).sum() / wanted.square().sum() < 1.25


@pytest.mark.parametrize("quantization", [None, "int8", "mxfp4"])
def test_an_adapter_trains_and_is_saved(device: str, quantization: str | None, tmp_path: Path) -> None:
    plain = decoder(device)
    model, reference = with_lora(optimized(plain, quantization)), with_lora(copy.deepcopy(plain))
    for each in (model, reference):
        each(tokens_for(each), labels=tokens_for(each)).loss.backward()
    gradients = [
        torch.cat([parameter.grad.flatten() for parameter in each.parameters() if parameter.requires_grad])
        for each in (model, reference)
    ]
    assert distance(*gradients) < {None: 1e-4, "int8": 0.05, "mxfp4": 0.4}[quantization]
    model.save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(optimized(plain, quantization), tmp_path)
    assert torch.equal(logits_of(loaded), logits_of(model))
