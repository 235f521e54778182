"""Tiny models of transformers with random weights, and ways to compare them."""

import copy
from collections.abc import Callable

import pytest

from gemmsmith import quantize
from support import decoded

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from gemmsmith.torch import optimize  # noqa: E402

SCHEMES = {
    "fp8": "fp8_rowwise",
    "fp8_tensor": "fp8_tensor",
    "fp8_block": "fp8_block",
    "int8": "int8",
    "mxfp4": "mxfp4_weight",
}
SOME_SCHEMES = pytest.mark.parametrize("quantization", [None, "int8", "mxfp4"])
SIZES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "vocab_size": 99,
}


def build(kind: type, config: object, device: str, dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    """Biases and gains are random too, so that none can be dropped unseen."""
    model = kind._from_config(config, dtype=dtype).to(device).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:
                parameter.add_(torch.randn_like(parameter), alpha=0.02)
    return model


def decoder(
    device: str = "cpu", dtype: torch.dtype = torch.float32, family: str = "Llama", **changes: object
) -> torch.nn.Module:
    biases = {"attention_bias": True, "mlp_bias": True} if family == "Llama" else {}
    config = getattr(transformers, family + "Config")(**SIZES | biases | changes)
    return build(getattr(transformers, family + "ForCausalLM"), config, device, dtype)


def optimized(model: torch.nn.Module, quantization: str | None = None, **options: object) -> torch.nn.Module:
    """A copy that runs our kernels on any machine."""
    return optimize(copy.deepcopy(model), quantization, force_kernels=True, quiet=True, **options)


def tokens_for(model: torch.nn.Module) -> torch.Tensor:
    return torch.arange(3, 15, device=model.device).reshape(2, 6)


def logits_of(model: torch.nn.Module) -> torch.Tensor:
    with torch.inference_mode():
        return model(tokens_for(model)).logits


def distance(found: torch.Tensor, expected: torch.Tensor) -> float:
    found, expected = (each.detach().cpu().double() for each in (found, expected))
    assert found.shape == expected.shape
    return float((found - expected).norm() / expected.norm())


def rounded(tensor: torch.Tensor, quantization: str, *, weight: bool = True) -> torch.Tensor:
    """The values after quantisation, decoded by the tests' own rules."""
    scheme = SCHEMES[quantization]
    if scheme == "mxfp4_weight" and not weight:
        return tensor.bfloat16().to(tensor.dtype) if tensor.dtype == torch.float32 else tensor
    rows = tensor.detach().reshape(-1, tensor.shape[-1])
    values = decoded(*quantize(rows, scheme, weight=weight), scheme)[:, : rows.shape[1]]
    return torch.from_numpy(values).float().to(tensor).reshape(tensor.shape)


def emulate_experts(module: torch.nn.Module, quantization: str) -> None:
    """Rounds the weights, the tokens and the hidden values of experts that use transformers' interface."""
    for name in ("gate_up_proj" if module.has_gate else "up_proj", "down_proj"):
        weights = getattr(module, name).data
        has_halves = name == "gate_up_proj" and module.is_concatenated and quantization == "fp8_block"
        for expert in weights.mT if module.is_transposed else weights:
            for part in expert.chunk(2 if has_halves else 1):
                part.copy_(rounded(part, quantization))
    module.register_forward_pre_hook(
        lambda _, inputs: (rounded(inputs[0], quantization, weight=False), *inputs[1:])
    )
    of_hidden = "fp8" if quantization == "fp8_tensor" else quantization
    if module.has_gate:
        gate = module._apply_gate
        module._apply_gate = lambda sums: rounded(gate(sums), of_hidden, weight=False)
    else:
        module.act_fn.register_forward_hook(lambda _, sums, hidden: rounded(hidden, of_hidden, weight=False))


def emulated(plain: torch.nn.Module, model: torch.nn.Module, quantization: str) -> torch.nn.Module:
    """A copy of `plain` that rounds weights and tokens in PyTorch wherever `model` is quantised."""
    reference = copy.deepcopy(plain)
    modules = dict(reference.named_modules())
    for entry in model.gemmsmith_report.entries:
        if entry.quantization and entry.name in modules:
            layer = modules[entry.name]
            layer.weight.data = rounded(layer.weight, quantization)
            layer.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], quantization, weight=False))
        elif entry.quantization and entry.name.endswith(".down_proj"):
            emulate_experts(modules[entry.name.removesuffix(".down_proj")], quantization)
    return reference


def tolerance(quantization: str | None, device: str) -> float:
    """A last bit can change a token's code. A GPU's FP8 sums keep only 13 bits, and so change many."""
    if quantization is None:
        return 1e-5
    return 0.05 if quantization.startswith("fp8") and device != "cpu" else 0.025


def count_products(run: Callable[[], object]) -> int:
    """How many of our products a call launches."""
    names = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operator: Callable, _: object, args: tuple, kwargs: dict) -> object:
            names.append(str(operator))
            return operator(*args, **kwargs)

    with torch.no_grad(), Watch():
        run()
    return sum(name.startswith("gemmsmith.") and "linear" in name for name in names)


def is_fused(model: torch.nn.Module) -> bool:
    """Whether a decoder's first block takes four products, and finds its weights joined."""
    block = model.model.layers[0]
    products = count_products(lambda: model.model(tokens_for(model)))
    return block.self_attn.is_joined() and block.mlp.is_joined() and products == 4 * len(model.model.layers)


def pair(device: str, quantization: str | None, **changes: object) -> tuple[torch.nn.Module, torch.nn.Module]:
    """An optimized model, and a plain one that computes the same."""
    plain = decoder(device, **changes)
    model = optimized(plain, quantization)
    return model, emulated(plain, model, quantization) if quantization else plain


class Doubling(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return 2 * self.inner(x)


def double_forward(layer: torch.nn.Module) -> None:
    plain = layer.forward
    layer.forward = lambda x: 2 * plain(x)


TOUCHES = {
    "hook": lambda parent, name: parent.get_submodule(name).register_forward_hook(lambda _, x, y: 2 * y),
    "pre-hook": lambda parent, name: parent.get_submodule(name).register_forward_pre_hook(lambda _, x: -x[0]),
    "wrap": lambda parent, name: setattr(parent, name, Doubling(parent.get_submodule(name))),
    "forward": lambda parent, name: double_forward(parent.get_submodule(name)),
    "write": lambda parent, name: parent.get_submodule(name).weight.data.mul_(-2),
    "data": lambda parent, name: setattr(w := parent.get_submodule(name).weight, "data", -2 * w.data),
    "parameter": lambda parent, name: setattr(
        layer := parent.get_submodule(name), "weight", torch.nn.Parameter(-2 * layer.weight)
    ),
    "bias": lambda parent, name: setattr(b := parent.get_submodule(name).bias, "data", 1 - b.data),
    "no bias": lambda parent, name: setattr(parent.get_submodule(name), "bias", None),
}
