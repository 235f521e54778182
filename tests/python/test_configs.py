"""A model's config as a workload: its shapes are the model's, and its table serves the model's calls."""

import copy
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import gemmsmith
from gemmsmith import InputError, Unsupported
from gemmsmith._programs import environment, path_of, report
from gemmsmith.describe import describe
from models import build, logits_of, optimized, tokens_for, torch, transformers
from support import SOURCE

pytest.importorskip("transformers.integrations.moe")
from gemmsmith.torch import from_pretrained, optimize  # noqa: E402

CHECKPOINTS = sorted(path.parent for path in (SOURCE / "tests/python/data/checkpoints").glob("*/config.json"))
TOKENS = 12
QUICK = {"device": "cpu", "top": 1, "rounds": 1, "round_us": 10, "tokens": [TOKENS], "quiet": True}

# No two sizes are equal, so none can stand in for another.
DENSE = {"hidden_size": 256, "intermediate_size": 384, "num_hidden_layers": 2, "vocab_size": 99}
DENSE |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 128, "pad_token_id": 0}
MIXED = DENSE | {"num_experts_per_tok": 2, "moe_intermediate_size": 160}
LATENT = MIXED | {"n_routed_experts": 8, "n_shared_experts": 1, "first_k_dense_replace": 1, "n_group": 1}
LATENT |= {"topk_group": 1, "num_key_value_heads": 4, "q_lora_rank": 48, "kv_lora_rank": 80, "head_dim": 16}
LATENT |= {"qk_rope_head_dim": 16, "qk_nope_head_dim": 24, "v_head_dim": 56}
DELTA = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 2}
DELTA |= {"linear_num_value_heads": 6, "linear_key_head_dim": 16, "linear_value_head_dim": 24}
OWN_FAMILIES = {
    "llama": DENSE | {"attention_bias": True, "mlp_bias": True},
    "mistral": DENSE | {"hidden_act": "gelu"},
    "qwen2": DENSE,
    "qwen3": DENSE,
    "mixtral": DENSE | {"num_local_experts": 8},
    "qwen3_moe": MIXED | {"num_experts": 8, "mlp_only_layers": [0]},
    "gpt_oss": DENSE | {"num_local_experts": 8},
    "deepseek_v2": LATENT | {"q_lora_rank": None},
    "deepseek_v3": LATENT,
}
OTHER_FAMILIES = {
    "deepseek_v32": LATENT | {"index_n_heads": 2, "index_head_dim": 32, "index_topk": 4},
    "gemma3_text": DENSE,
    "gemma4_text": DENSE | {"vocab_size_per_layer_input": 99, "hidden_size_per_layer_input": 40},
    "glm4_moe": MIXED | {"n_routed_experts": 8},
    "llama4_text": DENSE | {"num_local_experts": 8, "intermediate_size_mlp": 320},
    "nemotron_h": MIXED
    | {"layers_block_type": ["mamba", "attention", "moe"], "n_routed_experts": 8, "num_hidden_layers": 3}
    | {
        "mamba_num_heads": 8,
        "ssm_state_size": 16,
        "chunk_size": 4,
        "moe_shared_expert_intermediate_size": 96,
    },
    "phi3": DENSE,
    "qwen3_5_text": DENSE | DELTA,
    "qwen3_next": MIXED | DELTA | {"num_experts": 8},
    "gpt2": {"n_embd": 96, "n_layer": 2, "n_head": 4, "vocab_size": 99},
}
FAMILIES = OWN_FAMILIES | OTHER_FAMILIES


def config_of(family: str, dtype: torch.dtype = torch.bfloat16) -> object:
    return transformers.AutoConfig.for_model(family, dtype=dtype, use_cache=False, **FAMILIES[family])


def model_of(config: object) -> torch.nn.Module:
    return build(transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)], config, "cpu", config.dtype)


def saved(config: object, folder: Path, **additions: object) -> Path:
    """As transformers writes it."""
    folder.mkdir(exist_ok=True)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(config.to_json_string()) | additions))
    return path


def described(source: Path, folder: Path) -> Path:
    """What the program would ask another Python for."""
    path = folder / "layers.json"
    path.write_text(json.dumps(describe(source)))
    return path


def problems_of(path: Path, *flags: str) -> list[dict]:
    return report("shapes", [str(path), f"--tokens={TOKENS}", *flags], quiet=True)["problems"]


def counts_of(path: Path, *flags: str) -> dict[tuple, int]:
    keys = ("m", "n", "k", "dtype", "details")
    return {tuple(map(each.get, keys)): each["count"] for each in problems_of(path, *flags)}


def real_shapes(model: torch.nn.Module) -> tuple[Counter, Counter]:
    """M, N and K of a forward pass's products with weights, and of its layers of experts with their count."""
    dense, routed, inside = Counter(), Counter(), []

    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: object, _: object, args: tuple, kwargs: dict | None = None
        ) -> object:
            if function is torch.nn.functional.linear and not inside:
                dense[args[0].shape[:-1].numel(), *args[1].shape] += 1
            elif function is torch.addmm:
                dense[len(args[1]), *args[2].T.shape] += 1
            return function(*args, **kwargs or {})

    def enter(module: torch.nn.Module, inputs: tuple) -> None:
        first, hidden = next(module.parameters()), inputs[0].shape[-1]
        top = inputs[1].shape[-1] if inputs[1:] else model.config.num_experts_per_tok
        routed[first[0].numel() // hidden, hidden, f"batch={len(first)}", f"top={top}"] += 1
        inside.append(module)

    for name, module in model.named_modules():
        if name.endswith(".experts"):
            module.register_forward_pre_hook(enter)
            module.register_forward_hook(lambda *_: inside.clear())
    with torch.no_grad(), Watch():
        model(tokens_for(model))
    return dense, routed


@pytest.mark.parametrize("family", FAMILIES)
def test_the_shapes_are_those_of_a_real_forward_pass(family: str, tmp_path: Path) -> None:
    config = config_of(family, torch.float32)
    layers = described(saved(config, tmp_path), tmp_path)
    dense, routed = Counter(), Counter()
    for each in problems_of(layers, "--for=transformers"):
        dense[each["m"], each["n"], each["k"]] += each["count"]
    for each in problems_of(layers):
        if routing := [word for word in each["details"].split() if word.startswith(("batch=", "top="))]:
            routed[each["n"], each["k"], *routing] += each["count"]
    assert (dense, routed) == real_shapes(model_of(config))


@pytest.mark.parametrize("family", OWN_FAMILIES)
def test_our_own_reader_agrees_with_transformers(family: str, tmp_path: Path) -> None:
    fp8 = {"quant_method": "fp8", "weight_block_size": [128, 128], "modules_to_not_convert": ["o_proj"]}
    modelopt = {"quant_algo": "NVFP4", "ignore": ["lm_head", "*.1.self_attn*"]}
    uses = [[], ["--tp=4"], ["--for=cublas", "--tp=2"], ["--for=transformers"], ["--for=optimize"]]
    uses += [["--for=vllm"], ["--for=vllm", "--tp=2"], ["--for=vllm", "--dtype=int8"]]
    for settings in (None, {"quant_method": "mxfp4"} if family == "gpt_oss" else fp8, modelopt):
        config = saved(config_of(family), tmp_path, quantization_config=settings)
        layers = described(config, tmp_path)
        for flags in uses:
            assert counts_of(config, *flags) == counts_of(layers, *flags), (settings, flags)


@pytest.mark.parametrize("family", OWN_FAMILIES)
def test_a_key_that_is_left_out_has_the_familys_default(family: str, tmp_path: Path) -> None:
    sizes = {"hidden_size": 1024, "num_hidden_layers": 4, "num_attention_heads": 128}
    sizes |= {"intermediate_size": 384, "vocab_size": 99, "num_experts_per_tok": 2}
    if "deepseek" in family:
        sizes |= {key: LATENT[key] for key in ("qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim")}
    nulls = {"qwen2": {"num_key_value_heads": None}, "deepseek_v2": {"q_lora_rank": None}}
    for given in [sizes] + ([sizes | nulls[family]] if family in nulls else []):
        (path := tmp_path / "config.json").write_text(json.dumps(given | {"model_type": family}))
        assert counts_of(path) == counts_of(described(path, tmp_path))


def test_gpus_share_heads_and_experts(tmp_path: Path) -> None:
    layers = described(saved(config_of("glm4_moe"), tmp_path), tmp_path)

    def shapes(*flags: str) -> set[tuple]:
        words = ("batch=", "mapped_ids=")
        return {
            (each["n"], each["k"], *(word for word in each["details"].split() if word.startswith(words)))
            for each in problems_of(layers, *flags)
        }

    # Each of four GPUs has one query head, and a copy of one of the two key-value heads.
    assert {(3 * 128, 256), (256, 128), (2 * 40, 256, "batch=8"), (25, 256)} < shapes("--tp=4")
    assert (2 * 160, 256, "batch=2", "mapped_ids=8") in shapes("--tp=4", "--ep=4")
    assert (2 * 80, 256, "batch=4", "mapped_ids=8") in shapes("--tp=4", "--ep=2")
    for flag, message in {"--ep=3": "8 experts, which --ep 3", "--tp=8": "4 heads, which --tp 8"}.items():
        with pytest.raises(InputError, match=message):
            shapes(flag)


def test_towers_are_counted_and_the_rest_is_named(tmp_path: Path) -> None:
    vision = {"depth": 3, "hidden_size": 48, "intermediate_size": 80, "num_heads": 2, "out_hidden_size": 256}
    config = transformers.Qwen3_5Config(text_config=FAMILIES["qwen3_5_text"], vision_config=vision)
    found = describe(
        saved(
            config,
            tmp_path,
            quantization_config={"quant_method": "awq", "modules_to_not_convert": ["visual"]},
        )
    )
    kinds = Counter((each["kind"], each.get("precision")) for each in found["layers"].values())
    quantized = {("attention", "int4_weight"): 4, ("recurrent", "int4_weight"): 5, ("mlp", "int4_weight"): 6}
    assert kinds == quantized | {("vision", None): 3 * 4 + 2, ("head", None): 1}
    (note,) = found["notes"]
    assert "not counted" in note and "visual.patch_embed.proj" in note and "linear_attn.conv1d" in note


@pytest.mark.parametrize(
    ("settings", "quantized"),
    [
        ({"quant_method": "gptq", "dynamic": {"-:.*layers.0.*": {}, "-:.*attn.*": {}}}, {"1.mlp"}),
        ({"quant_method": "gptq", "modules_in_block_to_quantize": [["mlp.up_proj"]]}, {"0.mlp", "1.mlp"}),
        ({"quant_method": "fp8", "ignored_layers": ["model.layers.1", "mlp.gate"]}, {"0.mlp", "0.self_attn"}),
        (
            {"quant_method": "modelopt", "quant_algo": "FP8", "ignore": ["re:.*mlp.*", "*.0.*"]},
            {"1.self_attn"},
        ),
        (
            {
                "quant_algo": "MIXED_PRECISION",
                "quantized_layers": {"model.layers.0.mlp.up_proj": {"quant_algo": "NVFP4"}},
            },
            {"0.mlp"},
        ),
    ],
)
def test_excluded_layers_keep_the_models_type(settings: dict, quantized: set[str], tmp_path: Path) -> None:
    layers = describe(saved(config_of("gemma3_text"), tmp_path, quantization_config=settings))["layers"]
    assert {
        ".".join(name.split(".")[2:4]) for name, each in layers.items() if "precision" in each
    } == quantized


def test_fp4_experts_beside_fp8_layers(tmp_path: Path) -> None:
    fp8 = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    path = saved(config_of("glm4_moe"), tmp_path, quantization_config=fp8, expert_dtype="fp4")
    types = {each["kind"]: each.get("precision") for each in describe(path)["layers"].values()}
    assert (types["experts"], types["attention"]) == ("mxfp4_weight", "fp8_block")


def test_a_hybrids_feed_forward_layers_are_of_their_own_kind(tmp_path: Path) -> None:
    config = transformers.JambaConfig(**DENSE, num_experts=1, attn_layer_period=2, attn_layer_offset=1)
    layers = describe(saved(config, tmp_path))["layers"]
    kinds = Counter(each["kind"] for each in layers.values())
    assert kinds == {"recurrent": 4, "attention": 4, "mlp": 6, "head": 1}


def test_a_class_that_transformers_lacks_is_named(tmp_path: Path) -> None:
    found = describe(saved(config_of("qwen2"), tmp_path, architectures=["Qwen2ForRewardModel"]))
    assert found["notes"] == ["transformers has no Qwen2ForRewardModel, so Qwen2ForCausalLM stands in"]


def test_a_depth_of_any_name_is_bounded(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("gemmsmith.torch._description.building._MOST_MODULES", 100)
    with pytest.raises(InputError, match="more than 100 modules"):
        describe(saved(transformers.BartConfig(), tmp_path, decoder_layers=500))


def hits_and_misses(model: torch.nn.Module, table: gemmsmith.Table) -> tuple[int, int]:
    before = gemmsmith.table_counts()
    gemmsmith.use_table(table)
    try:
        logits_of(model)
    finally:
        gemmsmith.use_table(None)
    after = gemmsmith.table_counts()
    return after.hits - before.hits, after.misses + after.passed_over - before.misses - before.passed_over


@pytest.mark.parametrize(
    ("family", "quantization", "dtype"),
    [
        *(("llama", each, torch.bfloat16) for each in (None, "fp8", "fp8_tensor", "int4_g64", "nvfp4")),
        ("qwen2", "int4", torch.float16),
        ("mixtral", "w4a8", torch.bfloat16),
        ("qwen3", "mxfp4", torch.float32),
        ("qwen3_moe", "fp8_block", torch.bfloat16),
        ("mistral", "int8", torch.float16),
        ("gpt_oss", "mxfp4", torch.bfloat16),
        ("deepseek_v3", "int8_weight", torch.bfloat16),
        ("llama4_text", None, torch.bfloat16),
        ("nemotron_h", "fp8_weight", torch.bfloat16),
        ("qwen3_next", "int4_weight", torch.float32),
    ],
)
def test_every_call_of_an_optimized_model_hits(
    family: str, quantization: str | None, dtype: torch.dtype, tmp_path: Path
) -> None:
    config = config_of(family, dtype)
    path = saved(config, tmp_path)
    source = path if family in OWN_FAMILIES else described(path, tmp_path)
    tuning = gemmsmith.tune(source, dtype=quantization, for_="optimize", **QUICK)
    hits, misses = hits_and_misses(optimized(model_of(config), quantization), tuning.table)
    assert hits >= 4 and misses == 0


@pytest.mark.parametrize("folder", CHECKPOINTS, ids=lambda path: path.name)
def test_every_call_of_a_checkpoint_hits(folder: Path, tmp_path: Path) -> None:
    tuning = gemmsmith.tune(described(folder, tmp_path), for_="optimize", **QUICK)
    # Like those on a GPU, the copy's weights are aligned, wherever they lie in the file.
    hits, misses = hits_and_misses(copy.deepcopy(from_pretrained(folder, quiet=True)), tuning.table)
    assert hits >= 3 and misses == 0


def test_weights_may_lie_as_in_their_file(tmp_path: Path) -> None:
    config = config_of("mixtral")
    model = model_of(config)
    for each in model.parameters():
        each.data = torch.cat([each.new_zeros(4), each.flatten()]).detach()[4:].view_as(each)
    tuning = gemmsmith.tune(saved(config, tmp_path), for_="optimize", **QUICK)
    assert hits_and_misses(optimize(model, force_kernels=True, quiet=True), tuning.table) == (4, 0)


def test_from_a_folder_to_a_run_without_the_models_own_code(tmp_path: Path) -> None:
    """The program starts Python itself, in a working folder that holds the model's code."""
    config = config_of("gemma3_text")
    model_of(config).save_pretrained(tmp_path)
    saved(config, tmp_path, auto_map={"AutoConfig": "torch.Config"}, attn_implementation="someone/kernel")
    (tmp_path / "torch.py").write_text("raise SystemExit('the code of the model ran')")

    def program(*arguments: object, folder: Path = tmp_path) -> str:
        paths = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        done = subprocess.run(
            [path_of(), *arguments],
            cwd=folder,
            env=environment() | {"PYTHONPATH": paths},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    program("tune", ".", "--for=optimize", "--tokens=4", "-o", "out", "--device=cpu", "--top=1", "--rounds=1")
    script = """
import gemmsmith, ml_dtypes, numpy
for m, n in (4, 99), (4, 384), (4, 384), (4, 100), (64, 99):
    gemmsmith.linear(*(numpy.ones((rows, 256), ml_dtypes.bfloat16) for rows in (m, n)))
"""
    said = program("run", "--table", ".", "--", sys.executable, "-c", script, folder=tmp_path / "out")
    assert said == "gemmsmith: 5 calls of gemmsmith's own API: 3 hits, 2 misses\n"


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model_type": "new", "auto_map": {}}, Unsupported, "needs the checkpoint's own code"),
        ({"model_type": "new"}, Unsupported, "does not know the model_type 'new'"),
        ({"num_hidden_layers": 10**9}, InputError, "the limit is 1024"),
        ({"num_hidden_layers": -3}, InputError, "is -3, but must be 1 or more"),
        ({"hidden_size": "wide"}, InputError, "hidden_size"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, Unsupported, "bitsandbytes.*--dtype"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 3}}, Unsupported, "GPTQ with 3 bits"),
    ],
)
def test_a_refusal_names_its_cause(changes: dict, error: type, message: str, tmp_path: Path) -> None:
    with pytest.raises(error, match=message):
        describe(saved(config_of("phi3"), tmp_path, **changes))
