"""optimize on quantised models that transformers has loaded, through each format's own package."""

import copy
import pickle
import re
from pathlib import Path

import pytest

from checkpoints import (
    DATA,
    FIXTURES,
    UP,
    Module,
    expect_weights,
    load_file,
    schemes_in,
    write_fine_grained_fp8,
)
from models import distance, logits_of, torch, transformers

from gemmsmith.torch import from_pretrained, optimize  # isort: skip

PACKAGES = {
    "ct": ["compressed_tensors"],
    "awq": ["gptqmodel"],
    "gptq": ["gptqmodel", "optimum"],
    "quark": ["quark"],
}


def loaded(name: str, **options: object) -> Module:
    for package in PACKAGES.get(name.split("-")[0], ()):
        pytest.importorskip(package)
    return transformers.AutoModelForCausalLM.from_pretrained(DATA / name, device_map="cpu", **options)


def expect_taken_over(model: Module, name: str, device: str = "cpu") -> None:
    optimize(model, quiet=True).to(device)
    assert schemes_in(model) == {FIXTURES[name]} and not hasattr(model.config, "quantization_config")
    expect_weights(model, load_file(DATA / name / "reference.safetensors"))
    direct = from_pretrained(DATA / name, quiet=True).to(device)
    assert torch.equal(logits_of(model), logits_of(direct))
    assert model.state_dict().keys() == direct.state_dict().keys()


@pytest.mark.parametrize(
    "name",
    [
        "ct-w4a16",
        "ct-fp8-block",
        "ct-mxfp4",
        "ct-w8a16-groups",
        "awq",
        "gptq-v1",
        "gptq-v2-act-order",
        "gptq-int8",
        "gptq-int8-groups",
    ]
    + [name for name in FIXTURES if name.startswith("quark")],
)
def test_the_codes_are_taken_over(device: str, name: str) -> None:
    model = loaded(name)
    expect_taken_over(model, name, device)
    assert torch.equal(logits_of(pickle.loads(pickle.dumps(model))), logits_of(model))


@pytest.mark.parametrize("name", ["ct-w4a16", "gptq-v1", "quark-int4"])
def test_a_layer_keeps_its_hooks(name: str) -> None:
    model, calls = loaded(name), []
    model.get_submodule(UP).register_forward_hook(lambda *_: calls.append(1))
    logits_of(optimize(model, quiet=True))
    assert calls == [1]


@pytest.mark.parametrize("name", ["ct-w4a16", "awq", "gptq-v1"])
def test_after_its_first_call_a_model_is_left_as_it_is(name: str) -> None:
    model = loaded(name, dtype=torch.bfloat16)
    before = logits_of(model)
    optimize(model, quiet=True)
    assert "before the model's first call" in str(model.gemmsmith_report) and not schemes_in(model)
    assert distance(logits_of(model), before) < 0.01


def test_a_layer_with_a_layout_of_its_own_is_left_and_named() -> None:
    pytest.importorskip("gptqmodel")
    model = loaded("gptq-int8", quantization_config=transformers.GPTQConfig(8, backend="gptq_torch_int8"))
    before = logits_of(model)
    optimize(model, quiet=True)
    assert "TorchInt8Linear has a layout of its own" in str(model.gemmsmith_report) and not schemes_in(model)
    assert distance(logits_of(model), before) < 0.01


def test_modelopt_gets_a_warning_since_transformers_drops_its_scales() -> None:
    with pytest.warns(UserWarning, match="ModelOpt.*without their scales"):
        optimize(loaded("modelopt-fp8"), quiet=True)


def test_decoded_gpt_oss_is_quantised_again_without_loss() -> None:
    model = loaded("gpt-oss", quantization_config=transformers.Mxfp4Config(dequantize=True))
    optimize(model, "mxfp4", skip="self_attn", quiet=True)
    assert schemes_in(model) == {"mxfp4_weight"}
    expect_weights(model, load_file(DATA / "gpt-oss" / "reference.safetensors"))


@pytest.mark.parametrize("layout", ["StridedLayout", "HopperMXValueLayout", "BlackwellMXValueLayout"])
def test_gpt_oss_is_taken_from_tritons_layouts(layout: str, monkeypatch: pytest.MonkeyPatch) -> None:
    """transformers takes these kernels from the hub and only beside a GPU, so it is given the package."""
    kernels = pytest.importorskip("triton_kernels")
    for part in ("matmul_ogs", "tensor", "tensor_details.layout"):
        pytest.importorskip("triton_kernels." + part)
    from transformers.integrations import hub_kernels
    from transformers.quantizers.quantizer_mxfp4 import Mxfp4HfQuantizer as Loader

    layouts = kernels.tensor_details.layout
    chosen = getattr(layouts, layout), {"mx_axis": 1} if layout.startswith("Hopper") else {}
    monkeypatch.setattr(layouts, "make_default_matmul_mxfp4_w_layout", lambda mx_axis: chosen)
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda *_, **__: kernels)
    monkeypatch.setattr(Loader, "validate_environment", lambda *_, **__: None)
    prepare = Loader._process_model_before_weight_loading
    monkeypatch.setattr(
        Loader,
        "_process_model_before_weight_loading",
        lambda self, model, **_: prepare(self, model, use_kernels=True),
    )
    model = loaded("gpt-oss")
    assert type(model.model.layers[0].mlp.experts).__name__ == "Mxfp4GptOssExperts"
    expect_taken_over(model, "gpt-oss")


def test_optimize_takes_over_fine_grained_fp8(device: str, tmp_path: Path) -> None:
    """Without a GPU transformers would decode the weights, so its loader's steps are taken one by one."""
    from transformers.quantizers import AutoHfQuantizer

    reference = write_fine_grained_fp8(tmp_path, "float")
    ours = from_pretrained(tmp_path, quiet=True).to(device)
    model = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(ours.config))
    model.hf_quantizer = AutoHfQuantizer.from_config(transformers.FineGrainedFP8Config())
    model.hf_quantizer.preprocess_model(model)
    state = {key: each[0] if each.itemsize == 1 else each for key, each in ours.state_dict().items()}
    model.load_state_dict(
        {re.sub("_scale$", "_scale_inv", key): each.clone() for key, each in state.items()}, assign=True
    )
    model.hf_quantizer.postprocess_model(model)
    optimize(model.eval().to(device), quiet=True)
    assert schemes_in(model) == {"fp8_block"}
    expect_weights(model, reference)
    assert torch.equal(logits_of(model), logits_of(ours))
