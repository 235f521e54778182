"""Times vLLM with and without our plugin, on random weights:  python bench/serving bf16 w4a16

The engines of as many columns as fit on the GPU start together, and are then timed in turns. They stay on
loopback and need no network. A column may name its depth, as in moe:24. Engines with `enable_sleep_mode`
sleep and wake before their results are compared.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import tomllib
from engine import SPARE_STEPS, WARM_STEPS, Setup, serve

from models import COLUMNS, TINY, Column, Json

GIB = 1 << 30
# An engine's CUDA context, activations and graphs.
OVERHEAD = 2.25 * GIB
# The share of the GPU that vLLM takes by default.
UTILIZATION = 0.92
PROFILE_SECONDS = 20
BEGAN = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - BEGAN:3.0f} s] {text}", flush=True)


def gpu_bytes(field: str) -> int:
    query = ["nvidia-smi", "--id=0", f"--query-gpu=memory.{field}", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


class Remote:
    """An engine's process. Once it has died or run out of time, it answers None."""

    def __init__(self, name: str, setup: Setup, options: argparse.Namespace) -> None:
        self.name, self.log, self.deadline = name, setup.folder / "log", BEGAN + options.seconds
        context = multiprocessing.get_context("spawn")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=serve, args=(setup, self.log, other))
        self.process.start()
        other.close()
        self.results: Json = {}
        self.has_failed = False

    def send(self, function: str, *arguments: object) -> None:
        # `receive` reports a process that has gone.
        with contextlib.suppress(OSError):
            self.pipe.send((function, arguments))

    def receive(self, spare_seconds: float = 0) -> Any:  # noqa: ANN401
        if self.pipe.closed:
            return None
        try:
            if self.pipe.poll(max(self.deadline - spare_seconds - time.monotonic(), 0)):
                worked, answer = self.pipe.recv()
                if worked:
                    return answer
                self.has_failed = True
                say(f"{self.name} FAILED:\n{answer[-2500:]}")
                return None
            say(f"{self.name} ran out of time:\n{self.log.read_text()[-400:]}")
        except (EOFError, ConnectionError):
            say(f"{self.name} DIED:\n{self.log.read_text()[-2500:]}")
        self.has_failed = True
        self.stop()
        return None

    def ask(self, function: str, *arguments: object) -> Any:  # noqa: ANN401
        self.send(function, *arguments)
        return self.receive()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


Pairs = dict[str, list[Remote]]


def start(pairs: Pairs, spare_seconds: float) -> None:
    engines = [engine for pair in pairs.values() for engine in pair]
    for engine in engines:
        engine.send("start")
    for engine in engines:
        started = engine.results["start"] = engine.receive(spare_seconds)
        if started is None:
            engine.stop()
            continue
        say(f"{engine.name} took {started['seconds']:.1f} s to start; {started['cache_tokens']} KV tokens")
        for line in dict.fromkeys(started["remarks"]):
            print("       ", line, flush=True)


def time_in_turns(column: str, pair: list[Remote], options: argparse.Namespace) -> None:
    works: dict[str, Any] = {f"batch {batch}": ("decode", batch, options.steps) for batch in options.batches}
    works[f"prefill {options.prefill}"] = ("prefill", options.prefill)
    cells, speeds = [], {}
    for title, work in works.items():
        for turn in range(options.rounds):
            for engine in pair[:: -1 if turn % 2 else 1]:
                if (milliseconds := engine.ask(*work)) is not None:
                    engine.results.setdefault(title, []).append(milliseconds)
        times = [statistics.mean(each.results.get(title, [float("nan")])) for each in pair]
        speeds[title] = times[0] / times[1]
        cells.append(f"{title}: {times[0]:.3f} / {times[1]:.3f} = {speeds[title]:.3f}")
    mean = statistics.mean(speeds[f"batch {batch}"] for batch in options.batches)
    say(f"RESULT {column}, ms stock / plugin: {'; '.join(cells)}; MEAN DECODE SPEED {mean:.3f}")


def compare_logprobs(column: str, pair: list[Remote], batches: list[int]) -> None:
    for engine in pair:
        engine.send("logprobs", batches)
    stock, ours = (engine.receive() for engine in pair)
    if stock is None or ours is None:
        return
    gaps: dict[str, list[float]] = {"decode": []}
    gaps["prompt"] = [abs(one - other) for one, other in zip(stock["prompt"], ours["prompt"], strict=True)]
    agreed = []
    for sequences in zip(stock["decode"], ours["decode"], strict=True):
        # After another choice, the engines no longer have the same context.
        for (choice, likeliest), (our_choice, our_likeliest) in zip(*sequences, strict=True):
            shared = likeliest.keys() & our_likeliest.keys()
            gaps["decode"] += [abs(likeliest[token] - our_likeliest[token]) for token in shared]
            agreed.append(choice == our_choice)
            if choice != our_choice:
                break
    cells = [
        f"{name} {statistics.mean(each):.4f} (at most {max(each):.3f})" for name, each in gaps.items() if each
    ]
    say(
        f"RESULT {column}, mean gap in log-probability: {', '.join(cells)}; the prompt's own spread is "
        f"{statistics.pstdev(stock['prompt']):.2f}; {sum(agreed)} of {len(agreed)} choices agree"
    )


def print_profile(engine: Remote, batch: int, rows: int) -> None:
    """The other rows go to the results' file."""
    if engine.deadline - time.monotonic() < PROFILE_SECONDS:
        say(f"{engine.name}: no time is left for a profile")
    elif kernels := engine.ask("profile", batch):
        engine.results[f"profile {batch}"] = kernels
        say(f"{engine.name}, batch {batch}: {sum(each[1] for each in kernels):.0f} kernels a step")
        for name, calls, micros in kernels[:rows]:
            print(f"{micros:8.0f} us {calls:4.0f} x {name.replace('gemmsmith::', '')[:72]}", flush=True)


def stop_and_weigh(column: str, pair: list[Remote]) -> None:
    """vLLM's own profiling would count the other engines. This takes the same three parts for each alone."""
    caches = []
    for engine in pair:
        memory, before = engine.results.get("memory"), gpu_bytes("used")
        engine.stop()
        if memory:
            memory["outside"] = before - gpu_bytes("used") - memory["reserved"]
            caches.append((UTILIZATION * gpu_bytes("total") - memory["peak"] - memory["outside"]) / GIB)
    if len(caches) == 2:
        stock, ours = (engine.results["memory"] for engine in pair)
        parts = "; ".join(f"{key} {stock[key] / GIB:.2f} / {ours[key] / GIB:.2f}" for key in stock)
        say(f"RESULT {column}, GiB left for a KV cache: {caches[0]:.2f} / {caches[1]:.2f} ({parts})")


def run_wave(pairs: Pairs, options: argparse.Namespace) -> None:
    start(pairs, spare_seconds=8 * len(pairs))
    for column, pair in pairs.items():
        time_in_turns(column, pair, options)
    for pair in pairs.values() if options.engine.get("enable_sleep_mode") else ():
        for engine in pair:
            engine.ask("nap")
    for column, pair in pairs.items() if not options.dummy else ():
        compare_logprobs(column, pair, options.batches[:3])
    for batch in options.profile:
        for _, plugin in pairs.values():
            print_profile(plugin, batch, options.rows)
    for stock, _ in pairs.values() if options.profile else ():
        print_profile(stock, options.profile[0], 0)
    for column, pair in pairs.items():
        for engine in pair:
            engine.results["memory"] = engine.ask("memory", options.prefill) if options.has_gpu else None
        if options.has_gpu:
            stop_and_weigh(column, pair)
        for engine in pair:
            engine.stop()


def run_alone(engines: list[Remote]) -> None:
    for engine in engines:
        start({engine.name: [engine]}, 0)
        engine.stop()


def column_of(text: str, options: argparse.Namespace) -> Column:
    name, _, layers = text.partition(":")
    changes = (TINY if options.tiny else {}) | ({"num_hidden_layers": int(layers)} if layers else {})
    return COLUMNS[name]._replace(config=COLUMNS[name].config | changes)


def engine_options(column: Column, options: argparse.Namespace) -> Json:
    prefills = max(options.batches) * options.prompt // options.prefill
    length = options.prompt + options.steps + WARM_STEPS + SPARE_STEPS + 2 * prefills
    block = 16 if options.has_gpu else 128
    tokens = max(options.prefill, max(options.batches) * -(-length // block) * block) + 256
    shared = {"kv_cache_memory_bytes": column.cache_bytes(tokens), "gpu_memory_utilization": 0.01}
    return {
        "max_model_len": max(options.prefill + 64, length),
        "max_num_seqs": max(options.batches),
        "max_num_batched_tokens": options.prefill,
        "compilation_config": {"cudagraph_capture_sizes": options.batches},
        **({} if options.alone else shared),
        **options.engine,
    }


def prepare_path(archive: Path | None, site: Path) -> None:
    """Unpacks vLLM, and lists our entry points if gemmsmith is on the path without being installed."""
    site.mkdir()
    if archive:
        subprocess.run(["tar", "-xf", archive, "-C", site], check=True)
    if not entry_points(group="vllm.general_plugins", name="gemmsmith"):
        project = tomllib.loads((Path(__file__).resolve().parents[2] / "pyproject.toml").read_text())[
            "project"
        ]
        target = project["entry-points"]["vllm.general_plugins"]["gemmsmith"]
        (folder := site / "gemmsmith-0.dist-info").mkdir()
        (folder / "METADATA").write_text("Name: gemmsmith\nVersion: 0\n")
        (folder / "entry_points.txt").write_text(f"[vllm.general_plugins]\ngemmsmith = {target}\n")
    sys.path.insert(1, str(site))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(site), os.getenv("PYTHONPATH")]))


def parse_arguments() -> argparse.Namespace:
    def numbers(text: str) -> list[int]:
        return sorted({int(each) for each in text.split(",")})

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("columns", nargs="+", metavar="COLUMN", help=", ".join(COLUMNS))
    add("--archive", type=Path, help="a tar file of vLLM and its dependencies (default: the installed vLLM)")
    add("--out", type=Path, default=Path("build/serving"), help="for engines.log and results.json")
    add("--batches", type=numbers, default=[1, 8, 32])
    add("--prompt", type=int, default=128, help="tokens before the timed steps")
    add("--steps", type=int, default=50)
    add("--rounds", type=int, default=2)
    add("--prefill", type=int, default=4096)
    add("--profile", type=numbers, default=[], metavar="BATCHES", help="list these steps' kernels")
    add("--rows", type=int, default=10, help="of each profile")
    add("--seconds", type=float, default=3600, help="give up on what is not done by then")
    add("--dummy", action="store_true", help="vLLM's dummy weights, which rule out comparing results")
    add("--alone", action="store_true", help="only start each engine in turn, and let it size its KV cache")
    add("--together", action="store_true", help="start all columns at once, even if they may not fit")
    add("--tiny", action="store_true", help="toy sizes, which a CPU can run")
    add("--engine", type=json.loads, default={}, metavar="JSON", help="more arguments for vLLM's LLM")
    options = parser.parse_args()
    for text in options.columns:
        name, _, layers = text.partition(":")
        if name not in COLUMNS or not (layers or "1").isdigit():
            parser.error(f"{text} is none of {', '.join(COLUMNS)}, with or without :LAYERS")
    options.has_gpu = shutil.which("nvidia-smi") is not None
    return options


def main(work: Path) -> int:
    options = parse_arguments()
    options.out.mkdir(parents=True, exist_ok=True)
    prepare_path(options.archive, work / "site")
    waves: list[Pairs] = []
    room, free = 0.0, gpu_bytes("free") if options.has_gpu else 16 * GIB
    for text in dict.fromkeys(options.columns):
        column = column_of(text, options)
        settings = engine_options(column, options)
        needed = 2 * (column.weight_bytes() + settings.get("kv_cache_memory_bytes", 0) + OVERHEAD)
        if not waves or (needed > room and not options.together):
            waves.append({})
            room = free
        room -= needed
        waves[-1][text] = []
        for kind in "stock", "plugin":
            name = f"{text.replace(':', '_')}.{kind}"
            (work / name).mkdir()
            setup = Setup(
                work / name, column.config, kind == "plugin", options.dummy, options.prompt, settings
            )
            waves[-1][text].append(Remote(name, setup, options))
    engines = [engine for wave in waves for pair in wave.values() for engine in pair]
    say("waves: " + ", then ".join(" ".join(wave) for wave in waves))
    try:
        if options.alone:
            run_alone(engines)
        for wave in waves if not options.alone else ():
            run_wave(wave, options)
    finally:
        results = {engine.name: engine.results for engine in engines}
        (options.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        for engine in engines:
            engine.stop()
        logs = [f"== {each.name}\n{each.log.read_text()}" for each in engines if each.log.exists()]
        (options.out / "engines.log").write_text("\n".join(logs))
    return int(any(engine.has_failed for engine in engines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        sys.exit(main(Path(scratch)))
