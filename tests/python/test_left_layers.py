"""What optimize leaves to PyTorch, and how its report says so."""

import copy
import json
from pathlib import Path

import pytest

import gemmsmith
from models import (
    build,
    count_products,
    decoder,
    double_forward,
    is_fused,
    logits_of,
    optimized,
    tokens_for,
    transformers,
)

torch = pytest.importorskip("torch")
from gemmsmith.torch import _devices, optimize  # noqa: E402

Module = torch.nn.Module


def reasons_in(model: Module) -> dict[str, str | None]:
    return {
        entry.name.removeprefix("model.layers."): entry.reason for entry in model.gemmsmith_report.entries
    }


def test_the_report_says_what_was_left(capsys: pytest.CaptureFixture[str]) -> None:
    model = decoder(num_hidden_layers=2)
    first, second = model.model.layers
    double_forward(first.mlp.up_proj)
    second.mlp.up_proj.weight.data = second.mlp.gate_proj.weight.data
    first.self_attn.o_proj.to("meta")
    report = optimize(model, "fp8", skip=["*.1.self_attn", "down_proj", "nowhere"]).gemmsmith_report
    assert (
        reasons_in(model).items()
        >= {
            "0.self_attn.q_proj": None,
            "0.self_attn.o_proj": "their weights are on meta",
            "0.mlp.up_proj": "another library has replaced their forward",
            "0.mlp.down_proj": "skipped",
            "1.self_attn.k_proj": "skipped",
            "1.mlp.up_proj": "tied weights",
            "lm_head": "the output head",
            "model.embed_tokens.weight": "embeddings",
        }.items()
    )
    assert second.mlp.up_proj.weight.data_ptr() == second.mlp.gate_proj.weight.data_ptr()
    assert type(second.self_attn.q_proj) is type(first.mlp.down_proj) is torch.nn.Linear
    assert [name for name in report.fused if "norm" not in name] == [
        "model.layers.0",
        "model.layers.0.self_attn",
    ]
    share = (512 + 256) * 129 / model.num_parameters()
    assert report.quantized_share == pytest.approx(share) and report.unmatched == ("nowhere",)
    printed = capsys.readouterr().err
    assert f"{share:.1%}  fp8_rowwise" in printed and "'nowhere' matches no module" in printed
    assert reasons_in(optimize(model, "int8", quiet=True))["0.self_attn.q_proj"] == "quantised already"
    assert first.mlp.down_proj.weight.scheme == "int8" and not capsys.readouterr().err


def test_the_report_counts_what_is_no_linear_layer() -> None:
    config = transformers.GPT2Config(n_embd=64, n_layer=2, n_head=2, vocab_size=99, n_positions=8)
    text = str(optimized(build(transformers.GPT2LMHeadModel, config, "cpu"), "fp8").gemmsmith_report)
    assert "91.9%  left: Conv1D is no torch.nn.Linear" in text
    text = str(optimized(decoder(family="Mixtral"), "fp8").gemmsmith_report)
    assert (
        "fp8_rowwise (*.mlp.experts.gate_up_proj, " in text and "fused: model.layers.*, *.self_attn" in text
    )


def test_products_stay_pytorchs_where_it_has_a_matrix_unit(monkeypatch: pytest.MonkeyPatch) -> None:
    def products(model: Module) -> int:
        return count_products(lambda: model(tokens_for(model)))

    monkeypatch.setattr(_devices, "cpu_flags", lambda: {"avx2", "amx_bf16"})
    monkeypatch.delenv("GEMMSMITH_TABLE", raising=False)
    plain = decoder(dtype=torch.bfloat16)
    model = optimize(copy.deepcopy(plain), fuse_norms=False)
    assert products(model) == 0 and torch.equal(logits_of(model), logits_of(plain))
    assert "PyTorch's with this CPU's amx_bf16" in str(model.gemmsmith_report)
    assert model.gemmsmith_report.converted_share == 0
    assert is_fused(model.float()) and products(model.bfloat16()) == 0
    assert products(optimize(copy.deepcopy(plain), "int8")) == 4
    assert products(optimize(copy.deepcopy(plain), force_kernels=True)) == 5


def test_products_stay_pytorchs_on_rocm(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("GEMMSMITH_TABLE", raising=False)
    for version in (None, "7.2"):
        monkeypatch.setattr(torch.version, "hip", version)
        assert bool(_devices.reason_to_defer(torch.device("cuda:0"), torch.float32)) == bool(version)


@pytest.mark.parametrize("here", [False, True])
def test_a_table_for_the_device_overrules_that(
    here: bool, monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    row = {
        "device": gemmsmith.find_device("cpu").name if here else "another",
        "key": "n=256 k=512 a=bf16 b=bf16 d=bf16",
        "solution": "cpu.stream_avx2.mr4_mc96_nc4096_kc1024_nb24",
    } | dict.fromkeys(("m", "m_min", "m_max", "us", "baseline_us"), 8)
    path = tmp_path / "table.json"
    path.write_text(json.dumps({"format": "gemmsmith-table", "version": 1, "rows": [row]}))
    monkeypatch.setattr(_devices, "cpu_flags", lambda: {"avx512_bf16"})
    layer = torch.nn.Linear(8, 8, dtype=torch.bfloat16)
    gemmsmith.use_table(path)
    try:
        assert optimize(layer).gemmsmith_report.converted_share == here
    finally:
        gemmsmith.use_table(None)
    monkeypatch.setenv("GEMMSMITH_TABLE", f"{path}:none")
    assert optimize(layer).gemmsmith_report.converted_share == here
