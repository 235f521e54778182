"""Optimized models under torch.compile."""

from collections.abc import Callable

import pytest

from models import (
    SOME_SCHEMES,
    TOUCHES,
    build,
    decoder,
    distance,
    logits_of,
    optimized,
    pair,
    tokens_for,
    tolerance,
    transformers,
)
from support import torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import optimize  # noqa: E402

Module = torch.nn.Module


def compiled(model: Module, graphs: list) -> Callable:
    def backend(graph: torch.fx.GraphModule, inputs: list) -> Callable:
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    return torch.compile(model, fullgraph=True, backend=backend)


def products_in(graph: torch.fx.GraphModule) -> int:
    return sum(
        str(node.target).startswith("gemmsmith") and "linear" in str(node.target)
        for node in graph.graph.nodes
    )


@SOME_SCHEMES
def test_a_compiled_model_is_fused(device: str, quantization: str | None) -> None:
    model, graphs = optimized(decoder(device), quantization), []
    function, tokens = compiled(model, graphs), tokens_for(model)
    with torch.no_grad():
        assert distance(function(tokens).logits, logits_of(model)) < 1e-6
        assert products_in(graphs[0]) == 4 + 1
        # Otherwise CUDA graphs would copy the weights at every step.
        inputs = [node for node in graphs[0].graph.find_nodes(op="placeholder") if "proj" in node.name]
        assert inputs and all(node.meta["tensor_dict"]["_dynamo_static_input_type"] for node in inputs)
        for touch in ("write", "data", "bias"):
            before = logits_of(model)
            TOUCHES[touch](model.model.layers[0].mlp, "up_proj")
            assert (
                distance(function(tokens).logits, logits_of(model))
                < 1e-4
                < distance(logits_of(model), before)
            )


@SOME_SCHEMES
def test_a_compiled_block_follows_changes_and_gives_gradients(device: str, quantization: str | None) -> None:
    mlp, plain = (each.model.layers[0].mlp for each in pair(device, quantization))
    function, x = compiled(mlp, []), torch.randn(3, 128, device=device, requires_grad=True)
    assert distance(*(torch.autograd.grad(each(x).sum(), x)[0] for each in (function, mlp))) < 1e-5
    with torch.no_grad():
        function(x)
        for touch in ("parameter", "wrap"):
            for each in (mlp, plain):
                TOUCHES[touch](each, "up_proj")
            assert distance(function(x), plain(x)) < tolerance(quantization, device)


@SOME_SCHEMES
def test_blocks_that_are_alike_share_one_compilation(quantization: str | None) -> None:
    model, graphs = optimized(decoder(num_hidden_layers=3), quantization), []
    expected = logits_of(model)
    torch._dynamo.reset()

    def backend(graph: torch.fx.GraphModule, _: list) -> Callable:
        graphs.append(graph)
        return graph

    for block in model.model.layers:
        block.compile(fullgraph=True, backend=backend)
    with torch.no_grad():
        assert distance(model(tokens_for(model), use_cache=False).logits, expected) < 1e-6
    assert len(graphs) == 1


@pytest.mark.parametrize("quantization", [None, "fp8", "mxfp4"])
def test_a_model_that_reads_its_weights_compiles(device: str, quantization: str | None) -> None:
    config = transformers.T5Config(d_model=64, d_ff=96, num_layers=1, num_heads=1, vocab_size=99)
    block = (
        optimized(build(transformers.T5EncoderModel, config, device), quantization).encoder.block[0].layer[1]
    )
    x, graphs, weight = torch.randn(2, 3, 64, device=device), [], block.DenseReluDense.wi.weight

    def read(x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, weight) + weight.T[0]

    with torch.no_grad():
        assert distance(compiled(block, graphs)(x), block(x)) < 1e-6
        assert products_in(graphs[0]) == 2 and "real_values" not in graphs[0].code
        assert distance(compiled(read, graphs)(x), read(x)) < 1e-6


@SOME_SCHEMES
def test_gpu_graphs_of_a_compiled_block_see_loaded_weights(quantization: str | None) -> None:
    torch_on("gpu")
    mlp, other = (decoder("cuda", torch.bfloat16).model.layers[0].mlp for _ in range(2))
    torch._dynamo.reset()
    function = torch.compile(optimize(mlp, quantization), fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for step in range(5):
            if step == 4:
                mlp.load_state_dict(other.state_dict())
            x = torch.randn(4, 128, device="cuda", dtype=torch.bfloat16)
            assert torch.equal(function(x), mlp(x))
