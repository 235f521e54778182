#!/usr/bin/env python3
"""Times a decode step of a transformers model with random weights, replayed from a CUDA graph.

Without --optimize, --backend and --host-cost it does not import gemmsmith, and so is also the unmodified
program for `gemmsmith capture` and `gemmsmith run`.
"""

import argparse
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, StaticCache

SIZES = Path(__file__).resolve().parents[1] / "data" / "models" / "qwen3-32b.json"
STEPS_A_ROUND = 10
# Few enough that the driver's queue never fills, so that the host does not wait for the GPU.
CALLS_A_BURST = 100


def make_model(options: argparse.Namespace) -> torch.nn.Module:
    sizes = json.loads(options.config.read_text()) | {"num_hidden_layers": options.layers}
    settings: dict[str, Any] = {name: size for name, size in sizes.items() if isinstance(size, int)}
    settings |= {"pad_token_id": None, "layer_types": ["full_attention"] * options.layers}
    config = AutoConfig.for_model(options.family, **settings)
    torch.manual_seed(0)
    with torch.device(options.device):
        return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


class Decoder:
    """Decodes the last position of a full static cache again and again. That step needs no mask."""

    def __init__(self, model: Any, batch: int, context: int, *, graph: bool = True) -> None:  # noqa: ANN401
        config, device = model.config, model.device
        torch.manual_seed(batch)
        self.model = model
        self.tokens = torch.randint(config.vocab_size, (batch, 1), device=device)
        self.positions = torch.full((batch, 1), context - 1, device=device)
        self.cache = StaticCache(config=config, max_cache_len=context)
        shape = (2, batch, config.num_key_value_heads, context - 1, config.head_dim)
        for layer in range(config.num_hidden_layers):
            self.cache.update(*torch.randn(shape, dtype=torch.bfloat16, device=device).to(model.dtype), layer)
        self.run = self.step
        self.step()
        if graph and device.type == "cuda":
            recording = torch.cuda.CUDAGraph()
            with torch.cuda.graph(recording):
                self.step()
            self.run = recording.replay

    def step(self) -> None:
        self.logits = self.model(
            input_ids=self.tokens,
            position_ids=self.positions,
            attention_mask=None if self.model.config.model_type == "phi3" else {"full_attention": None},
            past_key_values=self.cache,
        ).logits
        torch._foreach_sub_([layer.cumulative_length for layer in self.cache.layers], 1)


def median_us(
    runs: dict[str, Callable[[], object]], count: int, rounds: int, *, wait: bool
) -> dict[str, float]:
    """The contestants take turns, so that a change of clock speed meets them all."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds + 1):
        for name, run in runs.items():
            synchronize()
            start = time.perf_counter()
            for _ in range(count):
                run()
            if wait:
                synchronize()
            times[name].append((time.perf_counter() - start) * 1e6 / count)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def print_kernels(title: str, run: Callable[[], object]) -> None:
    """A kernel that starts early counts its wait for the one before."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        run()
        synchronize()
    kernels = sorted(profile.key_averages(), key=lambda kernel: -kernel.device_time_total)
    print(f"{title}: {sum(kernel.count for kernel in kernels)} kernels", file=sys.stderr)
    for kernel in kernels[:8]:
        print(f"{kernel.device_time_total:8.0f} us {kernel.count:4} x {kernel.key[:90]}", file=sys.stderr)


def distance(logits: torch.Tensor, reference: torch.Tensor) -> float:
    return float((logits.float() - reference).norm() / reference.norm())


def time_steps(options: argparse.Namespace) -> dict[str, Any]:
    """`products` is optimize(model) without fused norms, and `both` is optimize(model) under torch.compile.

    An `error` is relative to the model in float32.
    """
    models: dict[str, Any] = {"us": make_model(options)}
    if options.optimize:
        from gemmsmith.torch import optimize

        precise = copy.deepcopy(models["us"]).float()
        for name, norms in {"products_us": False, "optimized_us": True}.items():
            models[name] = optimize(copy.deepcopy(models["us"]), options.quantization, fuse_norms=norms)
    if options.compile:
        for name in sorted(models.keys() & {"us", "optimized_us"}, reverse=True):
            models["compiled_us" if name == "us" else "both_us"] = torch.compile(models[name], dynamic=False)
    if options.backend:
        from gemmsmith._graph.backend import compile_graph

        models["backend_us"] = torch.compile(make_model(options), backend=compile_graph, dynamic=False)
    rows, logits = [], {}
    for batch in options.batches:
        decoders = {
            name: Decoder(model, batch, options.context, graph=not options.eager)
            for name, model in models.items()
        }
        runs: dict[str, Callable[[], object]] = {name: each.run for name, each in decoders.items()}
        row = {"batch": batch} | median_us(runs, STEPS_A_ROUND, options.rounds, wait=True)
        logits[batch] = decoders["optimized_us" if options.optimize else "us"].logits.float().cpu()
        row |= {name.replace("_us", "_speedup"): row["us"] / row[name] for name in models if name != "us"}
        if options.backend:
            row["backend_gap"] = distance(decoders["backend_us"].logits, decoders["us"].logits.float())
        if options.optimize:
            reference = Decoder(precise, batch, options.context, graph=False).logits
            row["error"] = distance(decoders["us"].logits, reference)
            row["optimized_error"] = distance(decoders["optimized_us"].logits, reference)
        rows.append(row)
        for name, run in runs.items() if options.kernels else ():
            print_kernels(f"batch {batch}, {name}", run)
    if options.logits:
        torch.save(logits, options.logits)
    speedups = [key for key in rows[0] if key.endswith("speedup")]
    return {"steps": rows} | {key: statistics.geometric_mean(row[key] for row in rows) for key in speedups}


def time_host(options: argparse.Namespace) -> dict[str, Any]:
    """The host's time in one eager call, on square weights of the model's width."""
    from gemmsmith.torch import Linear, linear

    width = json.loads(options.config.read_text())["hidden_size"]
    layer = torch.nn.Linear(width, width, bias=False, device=options.device, dtype=torch.bfloat16)
    packed = Linear.from_linear(layer)
    rows = []
    for batch in options.batches:
        x = torch.randn(batch, 1, width, device=options.device, dtype=torch.bfloat16)
        runs: dict[str, Callable[[], object]] = {
            "torch_us": partial(torch.nn.functional.linear, x, layer.weight),
            "gemmsmith_us": partial(linear, x, layer.weight),
            "torch_module_us": partial(layer, x),
            "packed_module_us": partial(packed, x),
        }
        row = {"batch": batch} | median_us(runs, CALLS_A_BURST, options.rounds, wait=False)
        rows.append(row | {"cost": row["gemmsmith_us"] / row["torch_us"]})
    return {"host": rows, "host_cost": statistics.geometric_mean(row["cost"] for row in rows)}


def print_text(results: dict[str, Any]) -> None:
    for name, value in results.items():
        if isinstance(value, list):
            print("".join(f"{key:>18}" for key in value[0]))
            for row in value:
                print("".join(f"{cell:>18.5g}" for cell in row.values()))
        else:
            print(f"{name}: {value:.3f}" if isinstance(value, float) else f"{name}: {value}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=SIZES, help="the model's sizes (default: Qwen3-32B's)")
    parser.add_argument("--layers", type=positive, default=8)
    parser.add_argument("--batches", type=lambda text: [*map(positive, text.split(","))], default=[1, 8, 32])
    parser.add_argument("--context", type=positive, default=128, help="tokens that each sequence attends to")
    parser.add_argument("--rounds", type=positive, default=15)
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu runs without a graph")
    parser.add_argument("--optimize", action="store_true", help="also time gemmsmith.torch.optimize(model)")
    parser.add_argument("--compile", action="store_true", help="also time the models under torch.compile")
    parser.add_argument("--backend", action="store_true", help="also time torch.compile's back end of ours")
    parser.add_argument("--family", default="qwen3", choices=["qwen3", "gemma3_text", "phi3"])
    parser.add_argument(
        "--eager", action="store_true", help="capture no graph, so that the host's time counts"
    )
    parser.add_argument("--quantization", help="for --optimize: fp8, int8, mxfp4, ...")
    parser.add_argument("--host-cost", action="store_true", help="also time the host in an eager linear call")
    parser.add_argument("--kernels", action="store_true", help="list each step's longest kernels")
    parser.add_argument("--logits", type=Path, help="save {batch: logits} to this file, with torch.save")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; --device cpu runs without one")

    name = torch.cuda.get_device_name() if options.device == "cuda" else "cpu"
    results: dict[str, Any] = {"device": name, "torch": torch.__version__, "layers": options.layers}
    with torch.no_grad():
        results |= time_steps(options)
        if options.host_cost:
            results |= time_host(options)
    if options.json:
        print(json.dumps(results))
    else:
        print_text(results)


if __name__ == "__main__":
    main()
