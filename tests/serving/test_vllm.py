"""The plugin in real vLLM engines on the CPU."""

import contextlib
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import torch
import vllm
from engines import TOKENS, as_on_a_gpu, close, engine, gap
from safetensors.torch import load_file, save_file
from vllm.compilation.passes.pass_manager import PostGradPassManager
from vllm.model_executor.model_loader import base_loader

import gemmsmith
from checkpoints import FAMILIES, FORMATS, limit_of, write_checkpoint, write_family, write_gpt_oss
from gemmsmith._programs import report
from gemmsmith._serving.vllm import hooks

Said = pytest.LogCaptureFixture


@pytest.fixture
def start(monkeypatch: pytest.MonkeyPatch) -> Iterator[Callable[..., vllm.LLM]]:
    """Starts an engine as a new process would, and ends the one before."""
    stock = base_loader.process_weights_after_loading, PostGradPassManager.configure
    running = contextlib.ExitStack()

    def forget_the_plugin() -> None:
        base_loader.process_weights_after_loading, PostGradPassManager.configure = stock
        vllm.envs.environment_variables.pop("GEMMSMITH_VLLM", None)
        vllm.plugins.plugins_loaded = False
        hooks.install.cache_clear()
        hooks._enter_the_compiler.cache_clear()

    def started(
        folder: Path, *, plugin: bool = True, as_on_a_cpu: bool = False, **options: object
    ) -> vllm.LLM:
        running.close()
        running.callback(forget_the_plugin)
        forget_the_plugin()
        monkeypatch.setenv("GEMMSMITH_VLLM", "1") if plugin else monkeypatch.delenv("GEMMSMITH_VLLM", False)
        running.enter_context(contextlib.nullcontext() if as_on_a_cpu else as_on_a_gpu())
        llm = engine(folder, **options)
        running.callback(close, llm)
        return llm

    with running:
        yield started


def test_a_real_model_gives_the_tokens_of_stock_on_our_kernels(
    start: Callable, said: Said, new_calls: Callable
) -> None:
    folder = os.getenv("GEMMSMITH_TEST_MODEL") or pytest.skip(
        "GEMMSMITH_TEST_MODEL names no SmolLM2-135M-Instruct"
    )
    answers, calls = [], []
    for plugin in False, True:
        llm = start(folder, plugin=plugin, as_on_a_cpu=True, dtype="float32", skip_tokenizer_init=False)
        assert ("gemmsmith" in said.text) == plugin
        new_calls()
        question = [{"role": "user", "content": "What is the capital of France?"}]
        answers.append(llm.chat(question, vllm.SamplingParams(temperature=0, max_tokens=7))[0].outputs[0])
        calls.append(len(new_calls()))
    assert "Paris" in answers[0].text and answers[1].token_ids == answers[0].token_ids
    # Each step has four products in each of 30 layers, and the head.
    assert calls == [0, 7 * 121] and "serves 121 of 121 layers" in said.text


@pytest.mark.parametrize("name", FORMATS)
def test_a_checkpoint_agrees_with_its_plain_model(
    name: str, start: Callable, said: Said, tmp_path: Path
) -> None:
    reference = write_checkpoint(tmp_path, name)
    assert gap(start(tmp_path), reference) < limit_of(name)
    assert "serves 9 of 9 layers" in said.text and re.search(rf"[789]  {FORMATS[name].scheme}\b", said.text)


def test_gpt_oss_agrees_with_its_plain_model(start: Callable, said: Said, tmp_path: Path) -> None:
    reference = write_gpt_oss(tmp_path)
    assert gap(start(tmp_path), reference) < 0.02 and "1  mxfp4_weight" in said.text


@pytest.mark.parametrize("family", FAMILIES)
def test_other_families_agree_too(family: str, start: Callable, said: Said, tmp_path: Path) -> None:
    """Their experts are shared, or weigh their input; their layers have biases, or a tied head."""
    reference = write_family(tmp_path, family)
    assert gap(start(tmp_path), reference) < 0.02 and re.search(r"serves (\d+) of \1 layers", said.text)


def test_experts_run_with_the_cpus_own_routing(start: Callable, said: Said, tmp_path: Path) -> None:
    reference = write_checkpoint(tmp_path, "bf16")
    assert gap(start(tmp_path, as_on_a_cpu=True), reference) < 0.02 and "serves 9 of 9" in said.text


def test_vllms_compiler_runs_our_pass_and_keeps_its_cache_apart(
    start: Callable, said: Said, new_calls: Callable, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    from vllm.compilation.counter import compilation_counter

    from gemmsmith._serving.vllm import takeover

    reference = write_checkpoint(tmp_path, "fp8-block", "dee")
    choices, keys = takeover._choices, []
    for loads in 0, 1:
        monkeypatch.setattr(takeover, "_choices", choices.copy())
        torch.compiler.reset()
        with compilation_counter.expect(num_aot_artifacts_loaded=loads):
            assert gap(start(tmp_path, compiled=True), reference) < limit_of("fp8-block")
        keys.append(vllm.envs.compile_factors()["GEMMSMITH_VLLM"])
    # For each piece between attentions: our calls, those left, joined ones, norms, residuals and SwiGLUs.
    pieces = [re.findall(r"\d+", line)[:6] for line in said.messages if "in a graph" in line]
    assert ["".join(counts) for counts in pieces] == ["100000", "400221", "200210", "100110"]
    assert any("activation=swiglu" in line for line in new_calls())

    write_checkpoint(tmp_path, "w4a16", "dee")
    monkeypatch.setattr(takeover, "_choices", choices.copy())
    start(tmp_path)
    assert vllm.envs.compile_factors()["GEMMSMITH_VLLM"] != keys[0] == keys[1]


def test_vllms_own_swiglu_is_fused_too(said: Said) -> None:
    from torch._subclasses.functional_tensor import dispatch_functionalize
    from torch.fx.experimental.proxy_tensor import make_fx

    from gemmsmith._serving.vllm.fusion import LayerFusion

    def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        result = x.new_empty(len(x), len(weight) // 2)
        torch.ops._C.silu_and_mul(result, torch.ops.gemmsmith.linear(x, weight))
        return result

    x, weight = torch.randn(3, 32), torch.randn(64, 32)
    with torch._inductor.config.patch(enable_auto_functionalized_v2=False):
        module = make_fx(dispatch_functionalize(layer), tracing_mode="fake")(x, weight)
    module.graph.eliminate_dead_code()
    LayerFusion("vllm.gemmsmith")(module.graph)
    module.recompile()
    gate, up = (x.double() @ weight.double().T).chunk(2, -1)
    torch.testing.assert_close(module(x, weight).double(), gate * gate.sigmoid() * up, rtol=1e-4, atol=1e-4)
    assert "SwiGLUs: 1" in said.text


@pytest.mark.parametrize(
    ("name", "layers"), [("bf16", "de"), ("fp8-block", "de"), ("fp8-tensor", "d"), ("w4a16", "de")]
)
def test_reloaded_weights_take_the_old_ones_place(
    name: str, layers: str, start: Callable, tmp_path: Path
) -> None:
    def addresses(model: torch.nn.Module) -> dict[str, int]:
        return {name: parameter.data_ptr() for name, parameter in model.named_parameters()}

    old, new = (
        write_checkpoint(tmp_path / "old", name, layers),
        write_checkpoint(tmp_path / "new", name, layers, seed=1),
    )
    llm = start(tmp_path / "old")
    before = llm.apply_model(addresses)
    llm.collective_rpc("reload_weights", kwargs={"weights_path": str(tmp_path / "new")})
    assert gap(llm, new) < limit_of(name) < 0.5 < gap(llm, old)
    assert llm.apply_model(addresses) == before


class Trainer:
    def take(self, path: str) -> None:
        self.model_runner.model.load_weights(load_file(path).items())


@pytest.mark.parametrize("name", ["bf16", "fp8-block"])
def test_a_training_loop_may_load_into_the_live_model(name: str, start: Callable, tmp_path: Path) -> None:
    write_checkpoint(tmp_path / "old", name)
    new = write_checkpoint(tmp_path / "new", name, seed=1)
    llm = start(tmp_path / "old", worker_extension_cls="test_vllm.Trainer")
    llm.collective_rpc("take", args=(str(tmp_path / "new" / "model.safetensors"),))
    assert gap(llm, new) < limit_of(name)


def test_a_packed_layer_refuses_to_be_loaded_into(start: Callable, tmp_path: Path) -> None:
    write_checkpoint(tmp_path, "bf16", "d")
    weights = load_file(tmp_path / "model.safetensors").items()
    with pytest.raises(gemmsmith.Unsupported, match="reload_weights"):
        start(tmp_path).apply_model(lambda model: model.load_weights(weights))


def test_no_second_copy_of_the_weights_is_kept(start: Callable, tmp_path: Path) -> None:
    write_checkpoint(tmp_path, "w4a16")
    (held,) = start(tmp_path).apply_model(
        lambda model: sum(each.untyped_storage().nbytes() for each in model.parameters())
    )
    assert held <= sum(each.nbytes for each in load_file(tmp_path / "model.safetensors").values())


def test_lora_adds_to_our_products(start: Callable, said: Said, tmp_path: Path) -> None:
    from vllm.lora.request import LoRARequest

    reference, state = write_checkpoint(tmp_path, "w4a16", "dd"), {}
    llm = start(tmp_path, enable_lora=True, max_lora_rank=8)
    assert gap(llm, reference) < 0.02
    for name in "self_attn.k_proj", "mlp.gate_proj", "mlp.down_proj":
        weight = reference.get_parameter(f"model.layers.0.{name}.weight")
        a, b = (0.15 * torch.randn(shape).bfloat16() for shape in ((8, weight.shape[1]), (len(weight), 8)))
        state |= {
            f"base_model.model.model.layers.0.{name}.lora_{k}.weight": v for k, v in (("A", a), ("B", b))
        }
        weight.data += b.float() @ a.float()
    (adapter := tmp_path / "adapter").mkdir()
    save_file(state, adapter / "adapter_model.safetensors")
    settings = {"r": 8, "lora_alpha": 8, "target_modules": ["k_proj", "gate_proj", "down_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    assert (
        gap(llm, reference, lora_request=LoRARequest("it", 1, str(adapter)))
        < 0.02
        < 0.2
        < gap(llm, reference)
    )
    assert "serves 9 of 9" in said.text


def test_batch_invariance_reaches_every_call(
    start: Callable, new_calls: Callable, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_checkpoint(tmp_path, "fp8-rowwise")
    monkeypatch.setenv("VLLM_BATCH_INVARIANT", "1")
    # vLLM's own kernels for it, and the attention that claims it, are a GPU's.
    package = "layers" if vllm.__version_tuple__ < (0, 36) else "determinism"
    monkeypatch.setattr(f"vllm.model_executor.{package}.batch_invariant.init_batch_invariance", lambda: None)
    monkeypatch.setattr(
        "vllm.v1.attention.backends.cpu_attn.CPUAttentionBackend.supports_batch_invariance", lambda: True
    )
    llm = start(tmp_path)
    new_calls()
    llm.generate({"prompt_token_ids": TOKENS}, vllm.SamplingParams(max_tokens=1, detokenize=False))
    calls = new_calls()
    assert len(calls) == 9 and all("batch_invariant" in line for line in calls)


def test_logged_calls_can_be_tuned(start: Callable, new_calls: Callable, tmp_path: Path) -> None:
    reference = write_checkpoint(tmp_path, "int8", "d")
    llm = start(tmp_path)
    new_calls()
    gap(llm, reference)
    (tmp_path / "calls.log").write_text("\n".join(new_calls()))
    tuning = gemmsmith.tune([tmp_path / "calls.log"], tmp_path / "tuned", top=2)
    hits = gemmsmith.table_counts().hits
    gemmsmith.use_table(tuning.table)
    try:
        assert gap(llm, reference) < limit_of("int8")
    finally:
        gemmsmith.use_table(None)
    assert gemmsmith.table_counts().hits - hits == len(tuning.problems) > 0


def test_every_call_hits_a_table_from_the_config(
    start: Callable, new_calls: Callable, tmp_path: Path
) -> None:
    reference = write_checkpoint(tmp_path, "awq", "dee")
    quick = {"device": "cpu", "top": 1, "rounds": 1, "round_us": 10}
    tuning = gemmsmith.tune(tmp_path, for_="vllm", tokens=[1, len(TOKENS)], **quick)
    torch.compiler.reset()
    llm = start(tmp_path, compiled=True)
    new_calls()
    gemmsmith.use_table(tuning.table)
    try:
        assert gap(llm, reference) < limit_of("awq")
    finally:
        gemmsmith.use_table(None)
    calls = new_calls()
    assert len(calls) > 40 and [line for line in calls if "source=table" not in line] == []


def test_a_config_gives_the_products_that_stock_asks_of_cublas(start: Callable, tmp_path: Path) -> None:
    write_checkpoint(tmp_path, "bf16", "dd")
    llm, found = start(tmp_path, plugin=False, as_on_a_cpu=True), Counter()

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator: Callable, _: object, args: tuple, kwargs: dict) -> object:
            if operator is torch.ops.aten.linear.default:
                found[len(args[0]), *args[1].shape] += 1
            return operator(*args, **kwargs)

    with Watch():
        llm.generate({"prompt_token_ids": TOKENS[:1]}, vllm.SamplingParams(max_tokens=1, detokenize=False))
    problems = report("shapes", [str(tmp_path), "--for=cublas", "--tokens=1"], quiet=True)["problems"]
    assert found == {(each["m"], each["n"], each["k"]): each["count"] for each in problems}


def test_what_we_cannot_serve_stays_vllms_with_a_reason(
    start: Callable, said: Said, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    reference = write_checkpoint(tmp_path, "bf16", "dd")
    monkeypatch.setattr("gemmsmith.torch._devices.cpu_flags", lambda: {"amx_bf16"})
    assert gap(start(tmp_path, as_on_a_cpu=True), reference) < 0.02
    assert (
        "serves 0 of 9" in said.text and "9  stay vLLM's: our kernels are not known to be ahead" in said.text
    )


def test_layers_whose_weights_a_model_reads_are_found() -> None:
    from vllm.model_executor.layers.attention import MLAAttention

    from gemmsmith._serving.survey import names_read_directly

    attention = MLAAttention.__new__(MLAAttention)
    torch.nn.Module.__init__(attention)
    attention.kv_b_proj = torch.nn.Identity()
    assert "kv_b_proj" in names_read_directly(attention) and "o_proj" not in names_read_directly(attention)


@pytest.mark.parametrize(
    ("target", "value", "reason"),
    [
        ("vllm.__version__", "0.37.0", "knows the versions from 0.26 to 0.36"),
        (
            "vllm.compilation.passes.pass_manager.PostGradPassManager.add",
            lambda self: None,
            "add takes (self), not",
        ),
    ],
)
def test_an_unknown_vllm_is_left_as_it_is(
    target: str,
    value: object,
    reason: str,
    start: Callable,
    said: Said,
    new_calls: Callable,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    reference = write_checkpoint(tmp_path, "bf16", "dd")
    monkeypatch.setattr(target, value)
    assert gap(start(tmp_path, as_on_a_cpu=True), reference) < 0.02 and not new_calls()
    assert "changes nothing" in said.text and reason in said.text
