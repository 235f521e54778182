"""An unmodified PyTorch program. Its inputs are small whole numbers, so each sum is exact."""

import torch

torch.manual_seed(0)
x, weight, bias = (torch.randint(-1, 2, shape).double() for shape in [(32, 512), (768, 512), (768,)])
types = (torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn, torch.int8)
xs, ws = ({dtype: tensor.cuda().to(dtype) for dtype in types} for tensor in (x, weight))
bf16, f16, f32, fp8, i8 = types
half, device_bias = torch.tensor(0.5).cuda(), bias.cuda().to(bf16)
linear = torch.nn.functional.linear


def products() -> list[torch.Tensor]:
    return [
        linear(xs[bf16], ws[bf16]),
        linear(xs[f16], ws[f16]),
        linear(xs[f32], ws[f32]),
        torch._int_mm(xs[i8], ws[i8].T),
        linear(xs[bf16], ws[bf16], device_bias),
        torch._addmm_activation(device_bias, xs[bf16], ws[bf16].T),
        torch._scaled_mm(xs[fp8], ws[fp8].T, half, half, out_dtype=bf16),
        torch.bmm(xs[bf16].view(2, 16, 512), ws[bf16].view(2, 384, 512).mT),
    ]


def check(results: list[torch.Tensor], sign: int) -> None:
    y = sign * x @ weight.T
    halves = torch.stack([y[:16, :384], y[16:, 384:]])
    for result, exact in zip(results, [y, y, y, y, y + bias, (y + bias).relu(), y / 4, halves], strict=True):
        torch.testing.assert_close(result.cpu(), exact.to(result.dtype), rtol=0, atol=0)


stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
torch.cuda.synchronize()
with torch.cuda.stream(stream):
    check(products(), 1)
with torch.cuda.graph(graph, stream=stream):
    outputs = products()
for sign in (-1, 1, -1):
    for dtype in types:
        xs[dtype].copy_((sign * x).to(dtype))
    graph.replay()
    check(outputs, sign)
