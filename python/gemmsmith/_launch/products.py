"""Launches a product."""

from .layouts import RawLayout
from .libraries import LIBRARIES, describe_all
from .planning import AnyOptions, Call, plan_call
from .types import Tensor, Tensors


def multiply(tensors: Tensors, options: AnyOptions, alpha: float, beta: float) -> Tensor:
    x, out = tensors["x"], tensors.get("out")
    library = LIBRARIES[type(x)]
    addresses, layouts = describe_all(library, tensors)
    _, _, x_type, place, _ = layouts[0]
    if place == "cpu":
        call = plan_call(options, library, library.threads(), False, *tensors, *layouts)
    else:
        call = plan_call(options, library, 0, x_type == "f32" and library.allows_tf32(), *tensors, *layouts)
    launch, workspace_bytes, shape, result_type, copies, writes_out, _, leaves_rows, starts_at_zero = call
    made = None
    if out is None:
        made = (
            library.zeros(x, shape, result_type) if starts_at_zero else library.empty(x, shape, result_type)
        )
        addresses.append(library.address(made))
    else:
        LIBRARIES[type(out)].will_write(out)
        if not writes_out or _overlaps_an_input(call, tensors, addresses, layouts):
            inputs = {name: tensor for name, tensor in tensors.items() if name != "out"}
            if leaves_rows:
                inputs["out"] = LIBRARIES[type(out)].dense_copy(out, shape)
            result = multiply(inputs, options._replace(out_dtype=result_type), alpha, beta)
            LIBRARIES[type(out)].assign(out, result)
            return out
    temporaries = []
    for name, copy_shape in copies:
        own = LIBRARIES[type(tensors[name])]
        temporaries.append(own.dense_copy(tensors[name], copy_shape))
        addresses[[*tensors].index(name)] = own.address(temporaries[-1])
    scratch = library.scratch(x, workspace_bytes) if workspace_bytes else None
    launch.run(addresses, alpha, beta, 0 if scratch is None else library.address(scratch), library.stream(x))
    made = library.finish(x, made)
    return made if out is None else out


def _overlaps_an_input(call: Call, tensors: Tensors, addresses: list[int], layouts: list[RawLayout]) -> bool:
    first, last = (addresses[-1] + offset for offset in call.spans[-1])
    for name, address, layout, (low, high) in zip(tensors, addresses, layouts, call.spans[:-1], strict=False):
        is_in_place = name in ("c", "residual") and address == addresses[-1] and layout == layouts[-1]
        if address + low < last and first < address + high and not is_in_place:
            return True
    return False
