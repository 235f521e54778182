#!/usr/bin/env python3
"""Measures what each quantisation costs a language model, as its perplexity on a text.

    python bench/perplexity.py [--model NAME] [--text FILE] [--windows 8] [QUANTIZATION...]

The text is cut into windows that share no context. By default it is the language reference that comes with
Python. The divergence is Kullback and Leibler's from the unquantised model, a mean over the tokens.
"""

import argparse
import copy
from pathlib import Path
from pydoc_data.topics import topics

import torch
import transformers

from gemmsmith.torch import from_pretrained, optimize

QUANTIZATIONS = [
    "int8_weight",
    "fp8_weight",
    "int8",
    "fp8",
    "nvfp4",
    "mxfp4",
    "int4_g32",
    "int4_g64",
    "int4",
    "w4a8",
    "int4_weight",
]


def windows_of(text: str, model: str, count: int, length: int) -> torch.Tensor:
    """They are spread evenly over the text."""
    tokens = torch.tensor(transformers.AutoTokenizer.from_pretrained(model)(text, verbose=False).input_ids)
    if len(tokens) < count * length:
        raise SystemExit(f"the text has {len(tokens)} tokens, but {count} windows need {count * length}")
    return tokens.unfold(0, length, len(tokens) // count)[:count]


def predictions(model: torch.nn.Module, windows: torch.Tensor) -> list[torch.Tensor]:
    """For each window, the logarithms of the probabilities of each next token."""
    return [
        model(each[None], use_cache=False).logits[0, :-1].float().log_softmax(-1).cpu() for each in windows
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("quantizations", nargs="*", default=QUANTIZATIONS)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--text", type=Path)
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--length", type=int, default=512)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    text = options.text.read_text() if options.text else "\n".join(topics[name] for name in sorted(topics))
    windows = windows_of(text, options.model, options.windows, options.length).to(options.device)
    plain = from_pretrained(options.model, quiet=True).to(options.device)
    exact, targets = predictions(plain, windows), windows[:, 1:].cpu()
    print("| `quantization` | perplexity | divergence |\n|---|---|---|")
    for name in (None, *options.quantizations):
        found = predictions(optimize(copy.deepcopy(plain), name, quiet=True), windows) if name else exact
        losses = [torch.nn.functional.nll_loss(*pair) for pair in zip(found, targets, strict=True)]
        gaps = [(p.exp() * (p - q)).sum(-1).mean() for p, q in zip(exact, found, strict=True)]
        print(
            f"| `{name}` | {torch.stack(losses).mean().exp():.2f} | {torch.stack(gaps).mean():.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
