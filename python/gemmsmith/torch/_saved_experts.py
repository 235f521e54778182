"""Experts in a checkpoint, in the forms in which transformers loads them."""

import warnings

from torch import Tensor
from torch.nn import Module

from .._operators.definitions import real_values
from ._mixtures import Experts
from ._routed import is_transposed
from ._state import encoded_in, entry_names
from ._weights import PackedWeight

State = dict[str, Tensor]


def with_plain_experts(model: Module, given: State) -> State:
    """transformers keeps no codes for experts, so the state gets their values, in the host's memory."""
    state, decoded = dict(given), []
    for name, module in model.named_modules():
        for own, weight in module.packed_weights().items() if isinstance(module, Experts) else ():
            key = f"{name}.{own}"
            if key + "_scale" in state:
                encoded, stack = encoded_in(state, key), weight.rows.stack
                values = real_values(*encoded[:3], None, weight.dtype, stack.gated, encoded.zero)
                values = values[..., : stack.width]
                for entry in entry_names(key):
                    state.pop(entry, None)
                state[key] = (values.mT if is_transposed(module) else values).cpu().contiguous()
                decoded.append(key)
            elif type(tensor := state.get(key)) is PackedWeight:
                state[key] = tensor.decoded().cpu().contiguous()
                decoded.append(key)
    if decoded:
        warnings.warn(
            f"the experts' weights, such as {decoded[0]}, are saved with the same values in a wider type, "
            "since transformers keeps experts unquantised",
            stacklevel=3,
        )
    return state


def with_experts_apart(model: Module, given: State) -> State:
    """Beside a `quantization_config`, transformers builds each of Llama 4's experts from linear layers."""
    state = dict(given)
    for name, module in model.named_modules():
        if type(module).__name__ != "Llama4TextExperts" or f"{name}.down_proj" not in state:
            continue
        gate, up = state.pop(f"{name}.gate_up_proj").chunk(2, -1)
        for layer, weights in {"gate": gate, "up": up, "down": state.pop(f"{name}.down_proj")}.items():
            for index, weight in enumerate(weights):
                state[f"{name}.{index}.{layer}_proj.weight"] = weight.T.to("cpu", copy=True).contiguous()
    return state
