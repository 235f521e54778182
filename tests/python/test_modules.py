"""Linear: plain, packed and quantised."""

import copy
import io
import pickle
from pathlib import Path

import pytest

from gemmsmith import InputError, Unsupported, quantize
from models import SCHEMES, count_products, distance, rounded
from support import decoded, exact, expect_product, torch_on

torch = pytest.importorskip("torch")
from gemmsmith.torch import Linear, dequantize  # noqa: E402

F = torch.nn.functional
EVERY_PACKING = pytest.mark.parametrize("quantization", [None, *SCHEMES])


def packed(quantization: str | None, device: str = "cpu", dtype: torch.dtype = torch.float32) -> Linear:
    return Linear(160, 48, device=device, dtype=dtype).pack(quantization, name="the.layer")


def nearest(values: torch.Tensor, quantization: str | None) -> torch.Tensor:
    return values if quantization is None else rounded(values, quantization)


def test_linear_trains_until_it_is_packed(device: str) -> None:
    layer, x = Linear(32, 16, device=device, activation="swiglu"), torch.randn(5, 32, device=device)
    layer(x).sum().backward()
    assert layer.weight.grad.abs().sum() > 0 and layer.bias.grad.abs().sum() > 0
    state = layer.state_dict()
    assert layer.pack() is layer and not layer(x).requires_grad
    torch.testing.assert_close(layer.state_dict(), state, rtol=0, atol=0)
    expect_product(layer(x), exact(x), exact(state["weight"]).T, exact(state["bias"]), activation="swiglu")
    layer.unpack().requires_grad_()(x).sum().backward()
    assert type(layer.weight) is torch.nn.Parameter and layer.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("quantization", SCHEMES)
def test_quantized_linear(device: str, quantization: str) -> None:
    plain, scheme = torch.nn.Linear(256, 144, dtype=torch.bfloat16), SCHEMES[quantization]
    layer = Linear.from_linear(plain, quantization).to(device)
    x = torch.randn(7, 256, device=device, dtype=torch.bfloat16)
    tokens = exact(x) if quantization == "mxfp4" else decoded(*quantize(x, scheme), scheme)
    weights = decoded(*quantize(plain.weight, scheme, weight=True), scheme)
    expect_product(layer(x), tokens, weights.T, exact(plain.bias), fp8=scheme.startswith("fp8"))
    assert list(layer.state_dict()) == ["weight", "weight_scale", "bias"]
    assert plain.weight.requires_grad and plain.bias.requires_grad
    for source in (plain.state_dict(), layer.state_dict(), layer.state_dict(keep_vars=True)):
        for assign in (False, True):
            other = Linear(256, 144, device=device, dtype=torch.bfloat16, quantization=quantization)
            other.load_state_dict(source, assign=assign)
            assert torch.equal(other.to(device)(x), layer(x))
    expected = layer(x)
    for dtype in (torch.float32, torch.float64, torch.float16):
        result = layer.to(dtype)(x.to(dtype))
        assert result.dtype == layer.weight.dtype == dtype and distance(result, expected) < 0.01


@pytest.mark.parametrize("quantization", SCHEMES)
def test_states_of_version_1_load(device: str, quantization: str) -> None:
    saved = torch.load(Path(__file__).parent / "data" / "weights-v1.pt")
    layer = Linear(256, 128, device=device, dtype=torch.bfloat16, quantization=quantization)
    layer.load_state_dict(saved["layers"][quantization]["state"])
    assert distance(layer(saved["x"].to(device)), saved["layers"][quantization]["y"]) < 2**-7


def test_a_copy_keeps_what_the_layer_computes() -> None:
    x = torch.randn(9, 32)
    for quantization in (None, "int8"):
        layer = Linear(32, 8, activation="relu", quantization=quantization)
        result = Linear.from_linear(layer)(x)
        assert result.min() == 0
        torch.testing.assert_close(result, layer(x))
    assert Linear.from_linear(layer, "fp8", activation="sigmoid")(x).min() > 0

    class Doubling(torch.nn.Linear):
        def forward(self, input: torch.Tensor) -> torch.Tensor:
            return 2 * super().forward(input)

    with pytest.raises(InputError, match="Doubling has a forward of its own"):
        Linear.from_linear(Doubling(32, 8))
    with pytest.raises(InputError, match="packed already"):
        layer.pack("fp8")
    with pytest.raises(InputError, match="'int3'"):
        Linear(32, 8, quantization="int3")


@pytest.mark.parametrize("activation", [None, "relu", "gelu", "silu", "sigmoid", "swiglu"])
def test_autocast(device: str, activation: str | None) -> None:
    layer, x = Linear(64, 16, device=device, activation=activation), torch.randn(5, 64, device=device)
    expected = layer(x)
    layers = [layer, copy.deepcopy(layer).bfloat16(), *(Linear.from_linear(layer, q) for q in (None, "int8"))]
    with torch.autocast(device, torch.bfloat16):
        for each in layers:
            assert each(x).dtype == torch.bfloat16 and distance(each(x), expected) < 0.03
        # PyTorch keeps its casts of the weights, where we would cast at every call.
        assert [count_products(lambda each=each: each(x)) for each in layers] == [0, 1, 0, 1]


def test_what_our_kernels_do_not_take_is_left_to_pytorch() -> None:
    plain, layer, x = torch.nn.Linear(8, 4), Linear(8, 4), torch.randn(3, 8)
    layer.load_state_dict(plain.state_dict())
    nested = torch.nested.nested_tensor([x, x[:2]], layout=torch.jagged)
    for use in (
        lambda each: torch.func.jacfwd(each)(x),
        lambda each: torch.vmap(each)(x),
        lambda each: each(nested).values(),
        lambda each: torch.func.functional_call(each, {"weight": 2 * plain.weight}, x),
        lambda each: torch.fx.symbolic_trace(each)(x),
        lambda each: torch.nn.utils.parametrizations.weight_norm(each)(x),
    ):
        torch.testing.assert_close(use(layer), use(plain))


@EVERY_PACKING
def test_the_weight_reads_as_its_values(device: str, quantization: str | None) -> None:
    plain, x = torch.nn.Linear(160, 48, device=device), torch.randn(2, 3, 160, device=device)
    layer, values = Linear.from_linear(plain, quantization), nearest(plain.weight.detach(), quantization)
    weight = layer.weight
    assert isinstance(weight, torch.nn.Parameter) and weight is layer.weight is next(layer.parameters())
    assert (weight.shape, weight.dtype, weight.device) == (values.shape, values.dtype, values.device)
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            for read in (
                lambda w: w.clone(),
                lambda w: w.T[3:9, ::2].reshape(-1) + 1,
                lambda w: torch.cat(w.data.chunk(3)[::-1]),
                lambda w: w.double().norm(dim=1),
                lambda w: w.t().contiguous().view(-1)[7] * 1,
                lambda w: F.embedding(torch.tensor([4], device=device), w),
                lambda w: torch.tensor(w[1].tolist()),
                lambda w: torch.tensor(w.cpu().numpy()),
            ):
                torch.testing.assert_close(read(weight), read(values))
            assert torch.equal(F.linear(x, weight, layer.bias), layer(x))
            torch.testing.assert_close(F.linear(x[0], weight), layer(x[0]) - layer.bias)
    gradient = torch.autograd.grad(F.linear(x.requires_grad_(), weight).sum(), x)[0]
    torch.testing.assert_close(gradient[0, 0], values.sum(0))


def assign_data(weight: torch.Tensor, new: torch.Tensor) -> None:
    weight.data = new


def add_to_data(weight: torch.Tensor, new: torch.Tensor) -> None:
    weight.data += new


WRITES = {
    "copy": lambda w, new: w.copy_(new),
    "add": lambda w, new: w.add_(new, alpha=2),
    "data": assign_data,
    "data +=": add_to_data,
    "rows": lambda w, new: w.__setitem__(slice(2, 30), new[2:30]),
    "indices": lambda w, new: w.data.__setitem__([1, 5], new[:2]),
    "view": lambda w, new: w.detach().T[5:].mul_(-1),
    "flat": lambda w, new: w.view(-1)[::2].zero_(),
    "out": lambda w, new: torch.add(new, w, out=w),
    "addmm": lambda w, new: w.addmm_(new[:, :48], new, alpha=4),
    "foreach": lambda w, new: torch._foreach_add_([w], [new]),
    "init": lambda w, new: torch.nn.init.constant_(w, 0.25),
    "eye": lambda w, new: torch.nn.init.eye_(w),
}


@EVERY_PACKING
@pytest.mark.parametrize("write", WRITES)
def test_writes_apply(device: str, quantization: str | None, write: str) -> None:
    for mode in (torch.no_grad, torch.inference_mode):
        layer, new = packed(quantization, device), torch.randn(48, 160, device=device) / 10
        expected, x = layer.weight.clone(), torch.randn(3, 160, device=device)
        with mode():
            WRITES[write](layer.weight, new)
            WRITES[write](expected, new.clone())
        assert (
            distance(layer.weight, expected)
            <= 1.5 * distance(nearest(expected, quantization), expected) + 1e-6
        )
        tokens = x if quantization is None else rounded(x, quantization, weight=False)
        assert distance(layer(x), F.linear(tokens, layer.weight.clone(), layer.bias)) < 5e-3


@pytest.mark.parametrize("quantization", SCHEMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_small_change_is_not_rounded_away(device: str, quantization: str, dtype: torch.dtype) -> None:
    plain = torch.nn.Linear(512, 512, device=device, dtype=dtype)
    layer = Linear.from_linear(plain, quantization)
    before = layer.weight.clone()
    change = torch.randn_like(before) * (before - plain.weight.detach()).std() / 3
    change[0] = 0
    target = before + change
    for write in (lambda w: w.add_(change), lambda w: w.copy_(target)):
        other = copy.deepcopy(layer)
        write(other.weight)
        found, wanted = ((each - before).double() for each in (other.weight, target))
        assert 0.85 < (found * wanted).sum() / wanted.square().sum() < 1.15
        assert distance(other.weight[0], before[0]) < 0.01 or quantization in ("fp8_tensor", "fp8_block")
    # The weights that the codes came from give those codes again.
    layer.weight.copy_(plain.weight.detach())
    assert torch.equal(layer.weight, before)


@EVERY_PACKING
def test_what_cannot_apply_raises_and_names_the_layer(quantization: str | None) -> None:
    layer = packed(quantization)
    before = layer.weight.clone()
    for attempt in (
        lambda w: assign_data(w, torch.zeros(3, 3)),
        lambda w: w.t_(),
        lambda w: w.resize_(4),
        lambda w: w.view(torch.int32),
        lambda w: w.data_ptr(),
    ):
        with pytest.raises(Unsupported, match="the.layer"):
            attempt(layer.weight)
    with pytest.raises(RuntimeError, match="inference tensor"):
        layer.state_dict()["weight"].zero_()
    with pytest.raises(ValueError, match="read-only"):
        layer.weight.numpy()[0] = 0
    assert torch.equal(layer.weight, before)


@EVERY_PACKING
def test_assignment_and_training(device: str, quantization: str | None) -> None:
    layer, x = packed(quantization, device).requires_grad_(), torch.randn(16, 160, device=device)
    optimizer, first = torch.optim.SGD(layer.parameters(), lr=1), layer(x).square().mean().item()
    for _ in range(5):
        optimizer.zero_grad()
        layer(x).square().mean().backward()
        optimizer.step()
    assert layer(x).square().mean() < first / 10
    layer.weight = torch.nn.Parameter(torch.ones_like(layer.weight))
    torch.testing.assert_close(layer(x), x.sum(1, keepdim=True) + layer.bias)


@EVERY_PACKING
def test_copies_and_moves(device: str, quantization: str | None) -> None:
    layer, x, file = packed(quantization), torch.randn(3, 160), io.BytesIO()
    expected, weight = layer(x), layer.weight
    torch.save(layer.to(device), file)
    file.seek(0)
    copies = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))]
    copies.append(torch.load(file, weights_only=False, map_location="cpu"))
    copies.append(copy.deepcopy(layer).to("meta").to_empty(device=device))
    copies[-1].load_state_dict(layer.state_dict())
    assert layer.half().weight is weight and weight.dtype == torch.float16
    weight.zero_()
    assert torch.equal(layer(x.to(weight)), layer.bias.expand(3, -1))
    for each in copies:
        assert torch.equal(each.cpu()(x), expected) and isinstance(each.weight, torch.nn.Parameter)


@pytest.mark.parametrize("strict", [False, True])
def test_codes_are_never_taken_for_weights(strict: bool) -> None:
    layer, plain = Linear(32, 8, quantization="int8"), Linear(32, 8)
    codes, values = layer.state_dict(), copy.deepcopy(plain.state_dict())
    released = codes | {"weight": codes["weight"][0]}
    for target, state, message in [
        (torch.nn.Linear(32, 8), codes, "size mismatch for weight"),
        (plain, codes, "holds torch.int8 codes"),
        (plain, released, "holds torch.int8 codes"),
        (Linear(32, 8).pack(), released, "holds torch.int8 codes"),
        (plain, values | {"weight_scale": torch.ones(8, 1)}, "weight_scale is given"),
        (layer, values | {"weight_scale": torch.ones(8, 1)}, "weight_scale is given"),
        (layer, {"weight_scale": torch.ones(8, 1)}, "weight_scale is given"),
        (layer, codes | {"weight_zero_point": torch.ones(8, 1)}, "weight_zero_point is given"),
        (layer, values | {"weight_scale_inv": torch.ones(1, 1)}, "weight_scale_inv is given"),
        (layer, {"weight": codes["weight"]}, "weight_scale is missing"),
        (layer, codes | {"weight": released["weight"][:4]}, r"\[4, 32\], but must be torch.int8 \[8, 32\]"),
        (layer, Linear(32, 8, quantization="fp8").state_dict(), "weight is torch.float8_e4m3fn"),
        (layer, codes | {"weight_scale": torch.ones(1)}, r"weight_scale is torch.float32 \[1\]"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            target.load_state_dict(state, strict=strict)
    assert torch.equal(layer.weight, dequantize(released["weight"], codes["weight_scale"]))
    assert torch.equal(plain.weight, values["weight"])
    faults = layer.load_state_dict({"other": codes["bias"]}, strict=False)
    assert faults == (["weight", "bias"], ["other"])


@EVERY_PACKING
def test_gpu_graphs_see_new_weights(quantization: str | None) -> None:
    torch_on("gpu")
    layer, other = (packed(quantization, "cuda", torch.bfloat16) for _ in range(2))
    x, graph = torch.randn(4, 160, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
    layer(x)
    with torch.cuda.graph(graph):
        result = layer(x)
    for write in (lambda: layer.load_state_dict(other.state_dict()), lambda: layer.weight.mul_(-2)):
        before = layer(x)
        write()
        graph.replay()
        assert torch.equal(result, layer(x)) and not torch.equal(result, before)
