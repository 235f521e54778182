"""The plugin in models that SGLang's own loader builds on the CPU. Attention and the scheduler do not run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

from checkpoints import FORMATS, write_checkpoint
from gemmsmith import Unsupported

Said, Module = pytest.LogCaptureFixture, torch.nn.Module


@pytest.fixture(scope="module", autouse=True)
def _one_rank(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    from sglang.srt import plugins
    from sglang.srt.distributed import parallel_state
    from sglang.srt.plugins.hook_registry import HookRegistry
    from sglang.srt.runtime_context import SpawnRanks, publish
    from sglang.srt.server_args import ServerArgs

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GEMMSMITH_SGLANG", raising=False)
        plugins.load_plugins()
        assert not HookRegistry._hooks
        patch.setenv("GEMMSMITH_SGLANG", "1")
        patch.setattr(plugins, "_plugins_loaded", False)
        plugins.load_plugins()
    publish(ServerArgs(model_path="dummy", device="cpu"), role="test", ranks=SpawnRanks(world_rank=0))
    store = f"file://{tmp_path_factory.mktemp('ranks')}/store"
    parallel_state.init_distributed_environment(1, 0, store, 0, "gloo")
    parallel_state.initialize_model_parallel(backend="gloo")
    yield
    parallel_state.destroy_model_parallel()
    parallel_state.destroy_distributed_environment()


def load(folder: Path) -> Module:
    from sglang.srt.configs.device_config import DeviceConfig
    from sglang.srt.configs.load_config import LoadConfig
    from sglang.srt.configs.model_config import ModelConfig
    from sglang.srt.model_loader import get_model

    # For compressed-tensors, SGLang asks the GPU whether it has FP8.
    with mock.patch("torch.cuda.get_device_capability", return_value=(9, 0)):
        return get_model(
            model_config=ModelConfig(str(folder)), load_config=LoadConfig(), device_config=DeviceConfig("cpu")
        )


@torch.no_grad()
def worst_gap(model: Module, reference: Module) -> float:
    """Over the products around attention, and each layer's MLP or experts."""
    x, attended, pairs = torch.randn(9, 256).bfloat16(), torch.randn(9, 512).bfloat16(), []
    for layer, plain in zip(model.model.layers, reference.model.layers, strict=True):
        qkv = [getattr(plain.self_attn, f"{name}_proj")(x.float()) for name in "qkv"]
        pairs.append((layer.self_attn.qkv_proj(x)[0], torch.cat(qkv, -1)))
        pairs.append((layer.self_attn.o_proj(attended)[0], plain.self_attn.o_proj(attended.float())))
        mlp = layer.mlp
        if hasattr(mlp, "experts"):
            routing = mlp.topk.forward_native(x, mlp.gate(x)[0])
            expected = plain.mlp.experts(x.float(), routing.topk_ids.long(), routing.topk_weights)
            pairs.append((mlp.experts(x, routing), expected))
        else:
            hidden = mlp.act_fn.forward_native(mlp.gate_up_proj(x)[0])
            pairs.append((mlp.down_proj(hidden)[0], plain.mlp(x.float())))
    return max(float((found - expected).norm() / expected.norm()) for found, expected in pairs)


@pytest.mark.parametrize("name", ["bf16", "fp8-block", "fp8-tensor", "fp8-rowwise"])
@pytest.mark.parametrize("layers", "de")
def test_layers_agree_with_the_plain_model(
    name: str, layers: str, said: Said, new_calls: Callable, tmp_path: Path
) -> None:
    reference = write_checkpoint(tmp_path, name, layers)
    assert worst_gap(load(tmp_path), reference) < (0.01 if name == "bf16" else 0.07)
    assert "serves 4 of 4 layers" in said.text and FORMATS[name].scheme in said.text
    assert len(new_calls()) == 4


@pytest.mark.parametrize("name", ["bf16", "fp8-block", "fp8-rowwise"])
def test_weights_can_be_loaded_into_the_live_model(name: str, tmp_path: Path) -> None:
    write_checkpoint(tmp_path / "old", name, "e")
    model, new = load(tmp_path / "old"), write_checkpoint(tmp_path / "new", name, "e", seed=1)
    assert worst_gap(model, new) > 0.5
    model.load_weights(load_file(tmp_path / "new" / "model.safetensors").items())
    assert worst_gap(model, new) < 0.07


def test_a_packed_layer_refuses_to_be_loaded_into(tmp_path: Path) -> None:
    write_checkpoint(tmp_path, "fp8-tensor", "e")
    with pytest.raises(Unsupported, match="has packed this layer"):
        load(tmp_path).load_weights(load_file(tmp_path / "model.safetensors").items())


def test_the_routers_factor_scales_the_experts(tmp_path: Path) -> None:
    reference = write_checkpoint(tmp_path, "bf16", "e")
    model = load(tmp_path)
    model.model.layers[0].mlp.experts.moe_runner_config.routed_scaling_factor = 2.5
    reference.model.layers[0].mlp.experts.down_proj.data *= 2.5
    assert worst_gap(model, reference) < 0.01


def test_an_unknown_sglang_is_left_as_it_is(
    said: Said, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    write_checkpoint(tmp_path, "bf16", "d")
    monkeypatch.setattr("gemmsmith._serving.sglang.hooks.__version__", "1.1.0")
    assert not hasattr(load(tmp_path).model.layers[0].mlp.down_proj.quant_method, "served")
    assert "changes nothing in SGLang 1.1.0" in said.text
