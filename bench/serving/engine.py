"""One vLLM engine in a process of its own, which measures what it is asked to."""

import json
import logging
import os
import random
import statistics
import sys
import time
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from models import Json, fill

WARM_STEPS, PROFILED_STEPS, SPARE_STEPS = 8, 10, 8
PREFILL_RUNS, COMPARED_STEPS = 3, 8


class Setup(NamedTuple):
    folder: Path
    config: Json
    has_plugin: bool
    is_dummy: bool
    prompt: int
    options: Json
    """For vLLM's `LLM`."""


def _set_environment(setup: Setup) -> None:
    os.environ.update(
        GEMMSMITH_VLLM=str(int(setup.has_plugin)),
        VLLM_HOST_IP="127.0.0.1",
        VLLM_LOOPBACK_IP="127.0.0.1",
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        HF_HUB_OFFLINE="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
        CUDA_MODULE_LOADING="LAZY",
        VLLM_CACHE_ROOT=str(setup.folder / "cache"),
    )
    # The first two compile their kernels for minutes.
    defaults = {
        "VLLM_USE_FLASHINFER_SAMPLER": "0",
        "VLLM_USE_DEEP_GEMM": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    os.environ.update(defaults | dict(os.environ))


class _Remarks(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines += record.getMessage().splitlines()


class Engine:
    def __init__(self, setup: Setup) -> None:
        """Imports, which take long and need no GPU."""
        began = time.monotonic()
        _set_environment(setup)
        import torch
        from vllm import LLM, ModelRegistry
        from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader
        from vllm.v1.executor import uniproc_executor

        # torch's TCP store listens on every interface, whatever address it is given.
        uniproc_executor.get_distributed_init_method = lambda *_: f"file://{setup.folder}/store"
        if not setup.is_dummy:
            DummyModelLoader.load_weights = lambda _, model, __: fill(model)
        # Given the class, vLLM starts no second process to inspect it.
        name = setup.config["architectures"][0]
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
        self.setup, self.torch, self.make, self.has_gpu = setup, torch, LLM, torch.cuda.is_available()
        self.import_seconds = time.monotonic() - began
        self.random = random.Random(0)

    def start(self) -> Json:
        began, remarks = time.monotonic(), _Remarks()
        logging.getLogger("vllm.gemmsmith").addHandler(remarks)
        (self.setup.folder / "config.json").write_text(json.dumps(self.setup.config))
        options = dict(self.setup.options)
        if not self.has_gpu:
            options["compilation_config"] = options["compilation_config"] | {"custom_ops": ["none"]}
        self.llm = self.make(
            str(self.setup.folder),
            load_format="dummy",
            skip_tokenizer_init=True,
            enable_prefix_caching=False,
            disable_log_stats=True,
            **options,
        )
        self.engine = self.llm.llm_engine
        cache = self.engine.vllm_config.cache_config
        return {
            "seconds": self.import_seconds + time.monotonic() - began,
            "cache_tokens": cache.num_gpu_blocks * cache.block_size,
            "remarks": remarks.lines,
        }

    def _prompts(self, count: int, length: int) -> list[Json]:
        vocabulary = range(3, self.setup.config["vocab_size"])
        return [{"prompt_token_ids": self.random.choices(vocabulary, k=length)} for _ in range(count)]

    def _submit(self, count: int, length: int, new_tokens: int) -> None:
        from vllm import SamplingParams

        sampling = SamplingParams(temperature=0, max_tokens=new_tokens, ignore_eos=True, detokenize=False)
        for prompt in self._prompts(count, length):
            self.engine.add_request(str(self.random.getrandbits(64)), prompt, sampling)

    def _step(self) -> int:
        """Returns how many sequences advanced. One call to the engine may only queue work."""
        while self.engine.has_unfinished_requests():
            if outputs := self.engine.step():
                return len(outputs)
        return 0

    def _wait(self) -> None:
        if self.has_gpu:
            self.torch.cuda.synchronize()

    def _drain(self) -> None:
        while self._step():
            pass
        self._wait()

    def _warm_up(self, batch: int, steps: int) -> None:
        prefills = batch * self.setup.prompt // self.setup.options["max_num_batched_tokens"]
        self._submit(batch, self.setup.prompt, 2 * prefills + WARM_STEPS + steps + SPARE_STEPS)
        for _ in range(prefills + WARM_STEPS):
            self._step()

    def decode(self, batch: int, steps: int) -> float:
        """Milliseconds a step, as the median, since the host may pause."""
        self._warm_up(batch, steps)
        times = []
        for _ in range(steps):
            began = time.perf_counter()
            if (advanced := self._step()) != batch:
                self._drain()
                raise RuntimeError(f"a step ran {advanced} of {batch} sequences")
            times.append(time.perf_counter() - began)
        self._drain()
        return 1e3 * statistics.median(times)

    def prefill(self, tokens: int) -> float:
        times = []
        for _ in range(1 + PREFILL_RUNS):
            self._submit(1, tokens, 1)
            began = time.perf_counter()
            self._drain()
            times.append(time.perf_counter() - began)
        return 1e3 * statistics.median(times[1:])

    def memory(self, tokens: int) -> Json:
        """PyTorch's bytes at the peak of a prefill without the KV cache, and all that it has reserved."""
        cuda = self.torch.cuda
        cuda.reset_peak_memory_stats()
        self._submit(1, tokens, 1)
        self._drain()
        cache = self.engine.vllm_config.cache_config.kv_cache_memory_bytes or 0
        return {"peak": cuda.max_memory_allocated() - cache, "reserved": cuda.memory_reserved()}

    def nap(self) -> None:
        """The weights leave the GPU and come back, and all else that vLLM has allocated there is lost."""
        self.llm.sleep(level=1)
        self.llm.wake_up()

    def logprobs(self, batches: list[int]) -> Json:
        """Those of a prompt's tokens, and each decode step's choice and likeliest tokens."""
        from vllm import SamplingParams

        def run(count: int, **asked: int) -> Any:  # noqa: ANN401
            sampling = SamplingParams(temperature=0, ignore_eos=True, detokenize=False, **asked)
            return self.llm.generate(self._prompts(count, self.setup.prompt), sampling, use_tqdm=False)

        self.random.seed(1)
        (first,) = run(1, max_tokens=1, prompt_logprobs=1)
        pairs = zip(first.prompt_token_ids[1:], first.prompt_logprobs[1:], strict=True)
        outputs = [each.outputs[0] for n in batches for each in run(n, max_tokens=COMPARED_STEPS, logprobs=5)]
        return {
            "prompt": [found[token].logprob for token, found in pairs],
            "decode": [
                [
                    (choice, {token: each.logprob for token, each in step.items()})
                    for choice, step in zip(output.token_ids, output.logprobs, strict=True)
                ]
                for output in outputs
            ],
        }

    def profile(self, batch: int) -> list[tuple[str, float, float]]:
        """Each kernel's calls in a step, and the microseconds by which it moves the step's end."""
        profiler = self.torch.profiler
        self._warm_up(batch, PROFILED_STEPS)
        with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as trace:
            for _ in range(PROFILED_STEPS):
                self._step()
            self._wait()
        self._drain()
        on_gpu = [
            each for each in trace.events() if each.device_type.name == "CUDA" and not each.is_user_annotation
        ]
        on_gpu.sort(key=lambda event: event.time_range.end)
        calls, micros, end = Counter[str](), Counter[str](), on_gpu[0].time_range.start
        for event in on_gpu:
            # Kernels that start early overlap the one before, so their own durations would count twice.
            start = max(event.time_range.start, end)
            micros["(idle)"] += start - end
            micros[event.name] += (end := event.time_range.end) - start
            calls[event.name] += 1
        return [
            (name, calls[name] / PROFILED_STEPS, each / PROFILED_STEPS) for name, each in micros.most_common()
        ]


def serve(setup: Setup, log: Path, pipe: Connection) -> None:
    """Answers each (function, arguments) with (True, result) or (False, traceback)."""
    with log.open("w") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    engine = Engine(setup)
    while True:
        name, arguments = pipe.recv()
        try:
            pipe.send((True, getattr(engine, name)(*arguments)))
        except Exception:
            traceback.print_exc()
            pipe.send((False, traceback.format_exc()))
