"""Real vLLM engines on the CPU, in this process."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import torch
from vllm import LLM, ModelRegistry, SamplingParams
from vllm.config import CompilationMode
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.platforms.cpu import CpuPlatform

TOKENS = [(7 * index + 3) % 128 for index in range(12)]
NO_GPU_PASSES = {"fuse_norm_quant": False, "fuse_act_quant": False}


def engine(folder: Path, *, compiled: bool = False, **options: object) -> LLM:
    settings = {
        "skip_tokenizer_init": True,
        "max_model_len": 64,
        "max_num_seqs": 4,
        "max_num_batched_tokens": 64,
        "max_logprobs": 128,
        "kv_cache_memory_bytes": 1 << 25,
        "enable_prefix_caching": False,
        "enforce_eager": not compiled,
        "compilation_config": {"custom_ops": ["none"], "pass_config": NO_GPU_PASSES, "compile_sizes": []},
    }
    # vLLM also compiles small functions of its sampler, which would take longer than all the tests.
    torch.compiler.set_stance("default" if compiled else "force_eager")
    # Given the class, vLLM starts no second process to inspect it.
    (name,) = json.loads(Path(folder, "config.json").read_text())["architectures"]
    ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
    with mock.patch("gc.collect"):
        llm = LLM(str(folder), **settings | options)
    torch.compiler.set_stance("force_eager")
    return llm


def close(llm: LLM) -> None:
    # Collecting takes seconds, and these engines are small.
    with mock.patch("gc.collect"):
        llm.llm_engine.engine_core.shutdown()
        cleanup_dist_env_and_memory()


def gap(llm: LLM, reference: torch.nn.Module, **options: object) -> float:
    """Between the log-probabilities of all tokens, over a prompt and three decode steps, for their spread."""
    sampling = SamplingParams(
        temperature=0, max_tokens=4, logprobs=128, prompt_logprobs=128, detokenize=False
    )
    (result,) = llm.generate({"prompt_token_ids": TOKENS}, sampling, use_tqdm=False, **options)
    steps = [*result.prompt_logprobs[1:], *result.outputs[0].logprobs]
    found = torch.tensor([[step[token].logprob for token in range(128)] for step in steps])
    with torch.no_grad():
        tokens = torch.tensor([TOKENS + list(result.outputs[0].token_ids[:-1])])
        expected = reference(tokens).logits[0].log_softmax(-1)
    return float((found - expected).square().mean().sqrt() / expected.std())


def _topk_softmax(weights, ids, _, logits, renormalize, bias=None) -> None:  # noqa: ANN001
    top = logits.float().softmax(-1).topk(ids.shape[-1])
    weights.copy_(top.values / top.values.sum(-1, keepdim=True) if renormalize else top.values)
    ids.copy_(top.indices)


@contextlib.contextmanager
def as_on_a_gpu() -> Iterator[None]:
    """Takes vLLM along a GPU's path: its own compiler, its operators for norms and experts, its routers."""
    from vllm.compilation.passes.utility.fix_functionalization import FixFunctionalizationPass
    from vllm.model_executor.kernels import linear as kernels
    from vllm.model_executor.layers.fused_moe.modular_kernel import FusedMoEExperts
    from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
    from vllm.platforms import PlatformEnum

    from gemmsmith._serving.vllm import methods, takeover

    update = CpuPlatform.check_and_update_config

    def keep_the_compiler(config) -> None:  # noqa: ANN001
        update(config)
        if config.compilation_config.mode == CompilationMode.DYNAMO_TRACE_ONCE:
            config.compilation_config.mode = CompilationMode.VLLM_COMPILE
            config.compilation_config.ir_enable_torch_wrap = True

    def operator_for(runner: MoERunner) -> object:
        is_shared = runner._shared_experts is not None
        return torch.ops.vllm.moe_forward_shared if is_shared else torch.ops.vllm.moe_forward

    class NoKernel:
        """vLLM chooses a kernel of its own as it makes a layer, and lacks most of them on a CPU."""

        is_supported = can_implement = staticmethod(lambda *_: (True, None))
        _supports_quant_scheme = supports_batch_invariance = staticmethod(lambda *_: True)
        executed_activation_key = staticmethod(lambda key: key)

        def __init__(self, *_: object, **__: object) -> None:
            pass

        def input_quant_key(self) -> None:
            pass

    with contextlib.ExitStack() as stack:
        for name in [name for name in vars(kernels) if name.startswith("_POSSIBLE_")]:
            stack.enter_context(mock.patch.dict(getattr(kernels, name), {PlatformEnum.CPU: [NoKernel]}))
        stack.enter_context(
            mock.patch.object(CpuPlatform, "check_and_update_config", staticmethod(keep_the_compiler))
        )
        stack.enter_context(mock.patch.object(MoERunner, "_select_forward", operator_for))
        stack.enter_context(mock.patch("vllm._custom_ops.topk_softmax", _topk_softmax))
        stack.enter_context(mock.patch.object(takeover, "RoutingExpertsMethod", methods.ExpertsMethod))
        stack.enter_context(mock.patch.object(FusedMoEExperts, "is_supported_config", NoKernel.is_supported))
        stack.enter_context(mock.patch.object(kernels, "MarlinNvFp4LinearKernel", NoKernel))
        # This pass names operators that only a GPU's build has.
        stack.enter_context(mock.patch.object(FixFunctionalizationPass, "__call__", lambda *_: None))
        yield
