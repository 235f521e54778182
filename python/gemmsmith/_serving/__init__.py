"""The plugins for vLLM and SGLang. Each server calls its function here in every process."""

import os


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def load_vllm_plugin() -> None:
    if _is_set("GEMMSMITH_VLLM"):
        from .vllm.hooks import install

        install()


def load_sglang_plugin() -> None:
    if _is_set("GEMMSMITH_SGLANG"):
        from .sglang.hooks import install

        install()
