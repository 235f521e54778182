"""One of two ranks on loopback:  rank.py FOLDER RANK. It prints a result for each model."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import torch

folder, rank = Path(sys.argv[1]), sys.argv[2]
os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="2", GEMMSMITH_VLLM="1")
os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0")

from engines import as_on_a_gpu, close, engine, gap  # noqa: E402
from vllm.distributed.device_communicators.cpu_communicator import CpuCommunicator  # noqa: E402

import gemmsmith.torch._devices  # noqa: E402
from checkpoints import write_checkpoint  # noqa: E402

gemmsmith.torch._devices.cpu_flags = frozenset
results = {}
for name, spreads_experts in ("w4a16", False), ("fp8-block", True):
    reference = write_checkpoint(folder / f"{name}-{rank}", name)
    # torch's TCP store would listen on every interface, and vLLM's shared-memory collectives are not built.
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/{name}.store", world_size=2, rank=int(rank)
    )
    with (
        as_on_a_gpu(),
        mock.patch.object(CpuCommunicator, "_all_group_ranks_share_shm_group_name", lambda _: False),
    ):
        llm = engine(
            folder / f"{name}-{rank}",
            tensor_parallel_size=2,
            enable_expert_parallel=spreads_experts,
            distributed_executor_backend="external_launcher",
        )
        (sizes,) = llm.apply_model(
            lambda model: model.model.layers[1].mlp.experts.routed_experts.quant_method.served.sizes
        )
        results[name] = [gap(llm, reference), sizes]
    close(llm)
(folder / f"{rank}.json").write_text(json.dumps(results))
