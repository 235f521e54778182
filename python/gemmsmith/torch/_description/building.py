"""From a config to a model without values."""

from itertools import count
from typing import Any

import torch
import transformers
from torch.nn.modules.module import register_module_module_registration_hook

from ..._core import InputError, Unsupported
from .._formats.words import Settings
from .._pretrained import _settings_beside, _take_settings

_MOST_LAYERS = 1024
_MOST_MODULES = 100_000
_DEPTHS = ("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth")
_MAPPINGS = (
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "MODEL_FOR_CAUSAL_LM_MAPPING",
    "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "MODEL_MAPPING",
)


def read_config(source: str, home: str | None) -> tuple[Any, Settings | None]:
    """The config, and its quantisation, which may be in another file of the folder or repository `home`."""
    described, _ = transformers.PreTrainedConfig.get_config_dict(source)
    _check_depth(described)
    if isinstance(depth := described.get("num_hidden_layers"), int) and depth < 1:
        raise InputError(f"num_hidden_layers is {depth}, but must be 1 or more")
    family, named = described.get("model_type"), _named_class(described.get("architectures"))
    if family in transformers.CONFIG_MAPPING:
        kind = transformers.CONFIG_MAPPING[family]
    elif named is not None:
        kind = named.config_class
    elif "auto_map" in described:
        raise Unsupported(f"{family} needs the checkpoint's own code, which gemmsmith never runs")
    else:
        raise Unsupported(f"transformers {transformers.__version__} does not know the model_type {family!r}")
    config = kind.from_dict(described)
    return config, _take_settings(config) or (_settings_beside(home, {}) if home else None)


def _check_depth(described: dict[str, Any]) -> None:
    for key, value in described.items():
        if isinstance(value, dict):
            _check_depth(value)
        elif key in _DEPTHS and isinstance(value, int) and value > _MOST_LAYERS:
            raise InputError(f"{key} is {value}, but the limit is {_MOST_LAYERS}")


def _named_class(architectures: list[str] | None) -> Any:  # noqa: ANN401
    named = getattr(transformers, str((architectures or [""])[0]), None)
    return named if isinstance(named, type) and issubclass(named, transformers.PreTrainedModel) else None


def build(config: Any) -> tuple[Any, list[str]]:  # noqa: ANN401
    """The model, and notes on what it lacks."""
    text = config.get_text_config(decoder=True)
    dtype = config.dtype or text.dtype
    if dtype not in (torch.float16, torch.float32):
        dtype = torch.bfloat16
    kind, notes = _named_class(config.architectures), []
    if kind is None:
        kind = _usual_class(config)
        if config.architectures:
            notes.append(f"transformers has no {config.architectures[0]}, so {kind.__name__} stands in")
    try:
        return _on_meta(kind, config if isinstance(config, kind.config_class) else text, dtype), notes
    except Exception as error:
        causal = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        kind = causal.get(type(text), None) or causal.get(type(config), None)
        if text is config or kind is None:
            raise
        cause = " ".join(str(error).split()).partition(" but it was not found")[0]
        return _on_meta(kind, text, dtype), [f"only the language model is counted: {cause}"]


def _usual_class(config: Any) -> Any:  # noqa: ANN401
    for mapping in (getattr(transformers, name) for name in _MAPPINGS):
        if type(config) in mapping:
            return mapping[type(config)]
    raise Unsupported(f"transformers has no model for a {type(config).__name__}")


def _on_meta(kind: Any, config: Any, dtype: torch.dtype) -> Any:  # noqa: ANN401
    numbers = count(1)

    # Families have many names for their numbers of layers and experts, and a huge one would fill the memory.
    def limit(*_: object) -> None:
        if next(numbers) > _MOST_MODULES:
            raise InputError(f"the model has more than {_MOST_MODULES:,} modules, which is the limit")

    with torch.device("meta"), register_module_module_registration_hook(limit):
        # A config may name kernels of the hub for these two, which would be remote code.
        model = kind._from_config(
            config, dtype=dtype, attn_implementation="eager", experts_implementation="eager"
        )
    return model.eval()
