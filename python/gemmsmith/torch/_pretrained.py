"""from_pretrained: a checkpoint, quantised or not, on our kernels."""

import copy
import json
import os
from pathlib import Path
from typing import Any

from .._core import InputError, Unsupported
from ._formats import methods
from ._formats.words import Settings
from ._optimize import optimize
from ._state import QUANTIZED

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "proxies",
    "revision",
    "subfolder",
    "token",
)


def from_pretrained(path_or_name: str | os.PathLike[str], *, quiet: bool = False, **options: Any) -> Any:  # noqa: ANN401
    """Loads a model of transformers, and gives it to `optimize`. `options` are those of transformers.

    The codes of AWQ, GPTQ, compressed-tensors, FP8, ModelOpt, Quark and gpt-oss checkpoints go to our layers
    as they are. A variant that those cannot run raises `Unsupported`. No code of the checkpoint's is run.
    """
    try:
        model, findings = _load(os.fspath(path_or_name), quiet, dict(options))
    except (InputError, Unsupported) as error:
        raise type(error)(f"{os.fspath(path_or_name)}: {error}") from None
    optimize(model, quiet=quiet)
    return (model, findings) if options.get("output_loading_info") else model


def _load(name: str, quiet: bool, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if options.pop("trust_remote_code", False):
        raise Unsupported("trust_remote_code is set, but gemmsmith runs only transformers' own models")
    if options.get("quantization_config") is not None:
        raise InputError(
            "quantization_config is given; load the model as it is, and quantise it with optimize"
        )
    hub = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    config, options = _config_of(name, hub, options)
    settings = _take_settings(config) or _settings_beside(name, hub)
    if settings is not None:
        from ._quantizer import Request

        methods.check(settings)
        options["quantization_config"] = Request(settings, quiet)
    options |= hub | {"config": config, "output_loading_info": True, "trust_remote_code": False}
    model, findings = _class_of(config).from_pretrained(name, **options)
    dropped = sorted(
        key for key in findings["unexpected_keys"] if QUANTIZED.fullmatch(key.rpartition(".")[2])
    )
    if settings is None and dropped:
        raise InputError(f"{dropped[0]} belongs to quantised weights, but there is no quantization_config")
    modules = dict(model.named_modules())
    for key in dropped:
        # Such as the scales by which AWQ divides some families' activations.
        if key.endswith(".scales") and key.removesuffix(".scales") in modules:
            raise Unsupported(f"{key} has to be applied beside the products, which gemmsmith cannot")
    if settings is not None and findings["missing_keys"]:
        missing = sorted(findings["missing_keys"])
        raise InputError(
            f"{missing[0]} is missing, or has a name that gemmsmith does not know ({len(missing)} in all)"
        )
    return model, findings


def _config_of(name: str, hub: dict[str, Any], options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The config, and the options that are not its own."""
    import transformers

    given = options.pop("config", name)
    if isinstance(given, transformers.PreTrainedConfig):
        return copy.deepcopy(given), options
    types = {key: options.pop(key) for key in ("dtype", "torch_dtype") if key in options}
    described, _ = transformers.PreTrainedConfig.get_config_dict(given, **hub)
    if "auto_map" in described and described.get("model_type") not in transformers.CONFIG_MAPPING:
        raise Unsupported(
            f"{described.get('model_type')} needs the checkpoint's own code, which gemmsmith never runs"
        )
    config, rest = transformers.AutoConfig.from_pretrained(
        given, return_unused_kwargs=True, trust_remote_code=False, **hub, **options
    )
    return config, {key: each for key, each in rest.items() if key in options} | types


def _class_of(config: Any) -> Any:  # noqa: ANN401
    import transformers

    named = getattr(transformers, str((config.architectures or [""])[0]), None)
    is_model = isinstance(named, type) and issubclass(named, transformers.PreTrainedModel)
    return named if is_model else transformers.AutoModelForCausalLM


def _take_settings(config: Any) -> Settings | None:  # noqa: ANN401
    """Removes them, so that transformers does not start its own loader for the format."""
    found = [
        vars(each).pop(key, None)
        for key in ("quantization_config", "compression_config")  # Early compressed-tensors wrote the second.
        for each in (config, config.get_text_config(decoder=True))
    ]
    settings = next(filter(None, found), None)
    if isinstance(settings, dict) and "quant_method" not in settings and "quant_algo" in settings:
        return settings | {"quant_method": "modelopt"}
    return settings


def _settings_beside(name: str, hub: dict[str, Any]) -> Settings | None:
    """Older writers keep them in a file of their own."""
    from transformers.utils import cached_file

    files = {"hf_quant_config.json": "modelopt", "quantize_config.json": "gptq", "quant_config.json": "awq"}
    for file, method in files.items():
        if path := cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub):
            try:
                settings = json.loads(Path(path).read_bytes())
                return {"quant_method": method} | settings.get("quantization", settings)
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"{file} holds no JSON object: {error}") from None
    return None
