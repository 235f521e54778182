"""from_pretrained on files that each format's own package wrote, against that package's decoded weights."""

import copy
import json
import pickle
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from checkpoints import (
    DATA,
    FIXTURES,
    UP,
    State,
    changed,
    expect_weights,
    load_file,
    plain_twin,
    save_file,
    schemes_in,
    write_fine_grained_fp8,
)
from gemmsmith import InputError, Unsupported
from models import decoder, distance, logits_of, optimized, torch, transformers

from gemmsmith.torch import Linear, from_pretrained  # isort: skip


@pytest.mark.parametrize("name", FIXTURES)
def test_a_checkpoint_has_its_makers_weights(device: str, name: str, tmp_path: Path) -> None:
    model, findings = from_pretrained(DATA / name, quiet=True, output_loading_info=True)
    reference = load_file(DATA / name / "reference.safetensors")
    assert schemes_in(model) == {FIXTURES[name]} and not any(findings.values())
    # The makers multiply NVFP4's three factors in other orders.
    expect_weights(model.to(device), reference, roundings=int("nvfp4" in name))
    limit = 0.03 if FIXTURES[name].endswith("_weight") else 0.1
    assert distance(logits_of(model), logits_of(plain_twin(DATA / name, reference, tmp_path))) < limit


@pytest.mark.parametrize("name", ["awq", "awq-experts", "gptq-int8-groups"])
def test_int4_scales_take_the_models_type(device: str, name: str, tmp_path: Path) -> None:
    loaded = from_pretrained(DATA / name, quiet=True, dtype=torch.bfloat16).to(device)
    assert "scales are rounded to bfloat16" in str(loaded.gemmsmith_report)
    plain = plain_twin(DATA / name, load_file(DATA / name / "reference.safetensors"), tmp_path)
    for model in loaded, from_pretrained(DATA / name, quiet=True).to(device).bfloat16():
        scales = [each for key, each in model.state_dict().items() if key.endswith("_scale")]
        assert {each.dtype for each in scales} == {torch.bfloat16}
        assert distance(logits_of(model), logits_of(plain)) < 0.03


@pytest.mark.parametrize("scale_fmt", ["float", "ue8m0"])
def test_fine_grained_fp8_loads(device: str, scale_fmt: str, tmp_path: Path) -> None:
    reference = write_fine_grained_fp8(tmp_path / "fp8", scale_fmt)
    model = from_pretrained(tmp_path / "fp8", quiet=True).to(device)
    assert schemes_in(model) == {"fp8_block"}
    expect_weights(model, reference)
    assert distance(logits_of(model), logits_of(plain_twin(tmp_path / "fp8", reference, tmp_path))) < 0.1


def test_no_layer_is_ever_in_16_bits(tmp_path: Path) -> None:
    sizes = {"hidden_size": 256, "intermediate_size": 512, "vocab_size": 16, "tie_word_embeddings": True}
    optimized(decoder("cpu", torch.bfloat16, **sizes), "int4").save_pretrained(tmp_path)
    largest = 0

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(
            self, operator: Callable, types: object, args: tuple = (), kwargs: dict | None = None
        ) -> object:
            nonlocal largest
            result = operator(*args, **kwargs or {})
            if type(result) is torch.Tensor and result.is_floating_point() and not result.is_meta:
                largest = max(largest, result.numel())
            return result

    with Watch():
        from_pretrained(tmp_path, quiet=True, dtype=torch.float16)
    assert 0 < largest < 128 * 256


def test_loading_says_what_it_does(capsys: pytest.CaptureFixture[str]) -> None:
    model = from_pretrained(
        DATA / "modelopt-fp8", dtype=torch.float16, attn_implementation="eager", rms_norm_eps=0.5
    )
    said = capsys.readouterr().err
    assert "Loading codes: 100%" in said and "not the checkpoint's static ones" in said
    assert {each.dtype for each in model.parameters()} == {torch.float16}
    assert (model.config._attn_implementation, model.config.rms_norm_eps) == ("eager", 0.5)
    assert "model.layers.0.self_attn" in model.gemmsmith_report.fused
    assert "tokens keep 16 bits, where the checkpoint has fp4" in str(
        from_pretrained(DATA / "quark-mxfp4").gemmsmith_report
    )


def test_an_unquantised_checkpoint_loads(tmp_path: Path) -> None:
    plain = decoder()
    plain.save_pretrained(tmp_path)
    model = from_pretrained(tmp_path, quiet=True)
    assert type(model.lm_head) is Linear and distance(logits_of(model), logits_of(plain)) < 1e-5


def test_shards_and_settings_in_files_of_their_own_are_found(tmp_path: Path) -> None:
    folder = changed("modelopt-fp8", tmp_path, lambda settings, _: settings.clear())
    state = load_file(DATA / "modelopt-fp8" / "model.safetensors")
    files = {key: f"{index % 2}.safetensors" for index, key in enumerate(sorted(state))}
    for file in set(files.values()):
        save_file({key: state[key] for key in state if files[key] == file}, folder / file, {"format": "pt"})
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    expect_weights(from_pretrained(folder, quiet=True), load_file(folder / "reference.safetensors"))


def test_other_spellings_of_a_checkpoint_load(tmp_path: Path) -> None:
    def respell(settings: dict, tensors: State) -> None:
        settings["quant_method"] = "Compressed-Tensors"
        tensors[UP + ".weight_zero_point"] = torch.zeros(32, 1, dtype=torch.int8)

    folder = changed("ct-w8a8", tmp_path, respell)
    config = folder / "config.json"
    config.write_text(config.read_text().replace('"quantization_config"', '"compression_config"'))
    expect_weights(from_pretrained(folder, quiet=True), load_file(folder / "reference.safetensors"))


def test_int8_in_groups_takes_new_values_with_eight_bits() -> None:
    model = from_pretrained(DATA / "ct-w8a16-groups", quiet=True)
    assert "two INT4 digits" in str(model.gemmsmith_report)
    layer, values = model.get_submodule(UP), torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    layer.load_state_dict({"weight": values})
    assert distance(layer.weight, values) < 0.01


@pytest.mark.filterwarnings("ignore:.*wider type")
def test_mxfp4_that_was_saved_as_fp8_loads_in_four_bits(tmp_path: Path) -> None:
    model = optimized(decoder("cpu", torch.float16), "mxfp4")
    model.save_pretrained(tmp_path / "saved")
    loaded = from_pretrained(tmp_path / "saved", quiet=True)
    assert schemes_in(loaded) == {"mxfp4_weight"}
    expect_weights(loaded, {name: each.clone() for name, each in model.named_parameters()})
    for entry in ("weight", "weight_scale"):

        def edit(_: dict, tensors: State, key: str = f"{UP}.{entry}") -> None:
            tensors[key] = torch.full_like(tensors[key], 5)

        with pytest.raises(Unsupported, match="up_proj has FP8 weights with groups of 32"):
            from_pretrained(changed(tmp_path / "saved", tmp_path / entry, edit))


def test_larger_groups_are_split(tmp_path: Path) -> None:
    model = optimized(
        decoder("cpu", torch.bfloat16, hidden_size=512, intermediate_size=512, head_dim=256), "int4_weight"
    )
    state = {key: each.clone() for key, each in model.state_dict().items()}
    for key in state:
        if key.endswith("weight_scale"):
            state[key][:, 1::2] = state[key][:, ::2]
    model.load_state_dict(state)
    model.save_pretrained(tmp_path / "saved")

    def widen(settings: dict, tensors: State) -> None:
        group_of(settings)["group_size"] = 256
        tensors |= {
            key: each[:, ::2].clone() for key, each in tensors.items() if key.endswith("weight_scale")
        }

    loaded = from_pretrained(changed(tmp_path / "saved", tmp_path, widen), quiet=True)
    expect_weights(loaded, {key: each.detach().clone() for key, each in model.named_parameters()})


def test_a_device_map_names_one_device(device: str) -> None:
    pytest.importorskip("accelerate")
    model = from_pretrained(DATA / "awq-experts", quiet=True, device_map=device)
    assert {each.device.type for each in model.parameters()} == {device}
    with pytest.raises(Unsupported, match="cpu, disk"):
        from_pretrained(DATA / "awq", device_map={"model": "cpu", "lm_head": "disk"})


def group_of(settings: dict) -> dict:
    return settings["config_groups"]["group_0"]["weights"]


def regroup(layer: str, groups: torch.Tensor, _: dict, tensors: State) -> None:
    """Gives a layer of GPTQ with one group several equal ones."""
    tensors[layer + ".g_idx"] = groups.int()
    for key in (layer + ".qzeros", layer + ".scales"):
        tensors[key] = tensors[key].repeat(int(groups.max()) + 1, 1)


REFUSALS = [
    ("awq", lambda s, _: s.update(version="gemv"), "AWQ's layout gemv"),
    ("awq", lambda s, _: s.update(quant_method="aqlm"), "quant_method is 'aqlm'"),
    ("gptq-v1", lambda s, _: s.update(rotation="hadamard"), "rotation hadamard"),
    (
        "ct-w8a8",
        lambda _, t: t.update({UP + ".weight_zero_point": torch.ones(32, 1).char()}),
        "weight_zero_point",
    ),
    ("gptq-v1", lambda s, _: s.update(bits=3), "GPTQ with 3 bits"),
    ("gptq-v1", lambda s, _: s.update(checkpoint_format="marlin"), "GPTQ's layout marlin"),
    ("gptq-v1", lambda _, t: t[UP + ".g_idx"][:3].fill_(1), "groups of different sizes"),
    ("gptq-int8", partial(regroup, UP, torch.arange(64) // 16), "INT8 in groups of 16"),
    (
        "gptq-channel-experts",
        partial(regroup, "model.layers.0.mlp.experts.1.up_proj", torch.arange(64) % 2),
        "experts.1.gate_proj has act-order",
    ),
    (
        "awq",
        lambda _, t: t.update({"model.layers.0.mlp.act_fn.scales": torch.ones(32)}),
        "act_fn.scales has to be applied",
    ),
    ("ct-w4a16", lambda s, _: s.update(transform_config={"config_groups": {"u": {}}}), "transform_config"),
    ("ct-w4a16", lambda s, _: s.update(sparsity_config={"format": "sparse-24-bitmask"}), "sparse-24"),
    ("ct-w4a16", lambda s, _: group_of(s).update(num_bits=2), "int2 weights"),
    ("ct-fp8-block", lambda s, _: group_of(s).update(block_structure=[64, 64]), r"blocks of \[64, 64\]"),
    ("modelopt-fp8", lambda s, _: s.update(quant_algo="W4A8_AWQ"), "ModelOpt's W4A8_AWQ"),
    ("modelopt-fp8", lambda _, t: t.update({UP + ".pre_quant_scale": torch.ones(64)}), "pre_quant_scale"),
    (
        "modelopt-nvfp4-experts",
        lambda _, t: t["model.layers.0.mlp.experts.1.up_proj.weight_scale_2"].mul_(1.1),
        "two global scales",
    ),
    ("quark-fp8", lambda s, _: s["global_quant_config"]["weight"].update(dtype="fp6_e3m2"), "fp6_e3m2"),
]
DAMAGE = [
    ("quark-fp8", lambda s, _: s.clear(), "there is no quantization_config"),
    ("awq", lambda _, t: t.pop(UP + ".qzeros"), UP + ".qzeros is missing"),
    ("awq", lambda s, _: s.update(group_size=64), r"qzeros is torch.int32 \[2, 4\], but must be"),
    ("awq", lambda _, t: t.pop("model.norm.weight"), "model.norm.weight is missing"),
    ("awq", lambda _, t: t.update({"model.norm.weight": torch.ones(1)}), r"must be \[64\]"),
    ("awq", lambda _, t: t.update({UP + ".bias": torch.ones(32)}), "the model's layer has none"),
    (
        "awq-experts",
        lambda _, t: t.pop("model.layers.0.block_sparse_moe.experts.1.w2.qweight"),
        "2 experts, but 1",
    ),
    ("ct-w4a16", lambda s, _: s.pop("config_groups"), "lacks 'config_groups'"),
]


@pytest.mark.parametrize(
    ("error", "name", "edit", "message"),
    [(Unsupported, *case) for case in REFUSALS] + [(InputError, *case) for case in DAMAGE],
)
def test_the_file_and_the_cause_are_named(
    error: type, name: str, edit: Callable, message: str, tmp_path: Path
) -> None:
    folder = changed(name, tmp_path, edit)
    with pytest.raises(error, match=f"{re.escape(str(folder))}: .*{message}"):
        from_pretrained(folder, quiet=True)


def test_a_checkpoints_code_is_never_run(tmp_path: Path) -> None:
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}})
    )
    for options in ({}, {"trust_remote_code": True}):
        with pytest.raises(Unsupported, match="code"):
            from_pretrained(tmp_path, **options)
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore:.*wider type")
@pytest.mark.parametrize(
    "name", ["awq", "gptq-v2-act-order", "ct-nvfp4-experts", "gptq-int8", "gptq-int8-groups"]
)
def test_a_loaded_model_stays_a_model(device: str, name: str, tmp_path: Path) -> None:
    model = from_pretrained(DATA / name, quiet=True).to(device)
    expected, state = logits_of(model), model.state_dict()
    blank = copy.deepcopy(model)
    blank.load_state_dict({key: each.detach() * 0 for key, each in model.named_parameters()})
    assert not logits_of(blank).any()
    blank.load_state_dict(state)
    assert torch.equal(logits_of(blank), expected)
    assert torch.equal(logits_of(pickle.loads(pickle.dumps(model))), expected)
    layer = model.model.layers[0].self_attn.o_proj
    x = torch.randn(3, 32, device=device, dtype=model.dtype, requires_grad=True)
    assert torch.equal(
        torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=False)(x.detach()), layer(x)
    )
    assert distance(torch.autograd.grad(layer(x).sum(), x)[0][0], layer.weight.float().sum(0)) < 0.01
    model.save_pretrained(tmp_path)
    assert distance(logits_of(from_pretrained(tmp_path, quiet=True).to(device)), expected) < 0.02


@pytest.mark.parametrize(
    ("quantization", "loss"),
    [
        ("int4", 0.11),
        ("int4_g32", 0.09),
        ("int4_weight", 0.13),
        ("nvfp4", 0.11),
        ("fp8_weight", 0.03),
        ("int8_weight", 0.01),
    ],
)
def test_optimize_offers_weight_only_schemes(
    device: str, quantization: str, loss: float, tmp_path: Path
) -> None:
    plain = decoder(device, torch.bfloat16)
    plain.model.layers[0].self_attn.k_proj.weight.data *= 5
    model = optimized(plain, quantization)
    assert {"model.layers.0.self_attn", "model.layers.0.mlp"} <= set(model.gemmsmith_report.fused)
    values = {key: each.detach().clone() for key, each in model.named_parameters()}
    assert loss / 2 < distance(values[UP + ".weight"], plain.get_parameter(UP + ".weight")) < loss
    plain.load_state_dict(values)
    assert distance(logits_of(model), logits_of(plain)) < 0.02
    other = optimized(decoder(device, torch.bfloat16), quantization)
    other.load_state_dict(model.state_dict())
    assert torch.equal(logits_of(other), logits_of(model))
    model.save_pretrained(tmp_path)
    expect_weights(from_pretrained(tmp_path, quiet=True), {key: each.cpu() for key, each in values.items()})


@pytest.mark.parametrize(
    "quantization", ["int4", "int4_weight", "w4a8", "nvfp4", "fp8_weight", "int8_weight"]
)
def test_compressed_tensors_reads_what_is_saved(quantization: str, tmp_path: Path) -> None:
    pytest.importorskip("compressed_tensors")
    model = optimized(decoder("cpu", torch.bfloat16), quantization)
    model.save_pretrained(tmp_path)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert distance(logits_of(theirs), logits_of(model)) < (0.06 if quantization == "w4a8" else 0.02)


@pytest.mark.parametrize("quantization", ["int4_g32", "nvfp4", "int8_weight"])
def test_experts_take_weight_only_schemes(device: str, quantization: str) -> None:
    plain = decoder(device, torch.bfloat16, "Mixtral", num_local_experts=2, num_experts_per_tok=2)
    model = optimized(plain, quantization)
    assert model.gemmsmith_report.quantized_share > 0.9
    values = {key: each.detach().clone() for key, each in model.named_parameters()}
    assert all(distance(values[key], each) < 0.11 for key, each in plain.named_parameters())
    plain.load_state_dict(values)
    assert distance(logits_of(model), logits_of(plain)) < 0.02


@pytest.mark.filterwarnings("ignore:the experts' weights")
@pytest.mark.parametrize("family", ["Llama", "Mixtral"])
def test_w4a8_has_the_weights_of_int4_and_rounds_the_tokens(device: str, family: str, tmp_path: Path) -> None:
    sizes = {"num_local_experts": 2, "num_experts_per_tok": 2} if family == "Mixtral" else {}
    plain = decoder(device, torch.bfloat16, family, **sizes)
    model, wide = optimized(plain, "w4a8"), optimized(plain, "int4")
    values = {key: each.detach().clone().cpu() for key, each in wide.named_parameters()}
    assert all(torch.equal(each.cpu(), values[key]) for key, each in model.named_parameters())
    assert 0.005 < distance(logits_of(model), logits_of(wide)) < 0.08
    model.save_pretrained(tmp_path)
    expect_weights(from_pretrained(tmp_path, quiet=True), values)


def test_int4_refuses_a_change_in_place() -> None:
    model = from_pretrained(DATA / "awq", quiet=True)
    with pytest.raises(Unsupported, match=UP + ".*changed in place"):
        model.get_submodule(UP).weight.data += 1
