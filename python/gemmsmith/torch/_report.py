"""What `optimize` did with a model's weights."""

import re
from collections import defaultdict
from dataclasses import dataclass

_EXAMPLES = 2


@dataclass(frozen=True)
class Entry:
    name: str
    """Of a linear layer, or of a parameter that belongs to none, such as the experts' weights."""
    weights: int
    """How many numbers. A tied parameter counts where it comes first."""
    converted: bool
    """Whether our kernels multiply by them."""
    quantization: str | None
    reason: str | None
    """Why they were left, or not quantised as asked."""


@dataclass(frozen=True)
class Report:
    entries: tuple[Entry, ...]
    fused: tuple[str, ...]
    """The modules that run in a fused form."""
    unmatched: tuple[str, ...]
    """The patterns of `skip` that match no module."""

    @property
    def converted_share(self) -> float:
        """Of all the model's parameters."""
        return self._share([entry for entry in self.entries if entry.converted])

    @property
    def quantized_share(self) -> float:
        return self._share([entry for entry in self.entries if entry.quantization])

    def _share(self, entries: list[Entry]) -> float:
        return sum(entry.weights for entry in entries) / max(sum(entry.weights for entry in self.entries), 1)

    def __str__(self) -> str:
        groups = defaultdict(list)
        for entry in self.entries:
            outcome = (entry.quantization or "unquantised") if entry.converted else "left"
            groups[not entry.converted, outcome + (f": {entry.reason}" if entry.reason else "")].append(entry)
        total = sum(entry.weights for entry in self.entries)
        lines = [f"gemmsmith converted {self.converted_share:.1%} of {total:,} weights"]
        for (_, text), entries in sorted(
            groups.items(), key=lambda item: (item[0][0], -self._share(item[1]))
        ):
            names = [entry.name for entry in sorted(entries, key=lambda entry: -entry.weights)]
            lines.append(f"{self._share(entries):8.1%}  {text} ({_examples(names)})")
        lines.append(f"  fused: {_examples(list(self.fused), 3) or 'nothing'}")
        lines += [f"  skip: {pattern!r} matches no module" for pattern in self.unmatched]
        return "\n".join(lines)


def _examples(names: list[str], count: int = _EXAMPLES) -> str:
    """The first few kinds of name, with a star for a number."""
    starred = (re.sub(r"^.*\.\d+(?=\.)|(?<=\.)\d+$", "*", name) for name in names)
    kinds = list(dict.fromkeys(name or "the model" for name in starred))
    return ", ".join(kinds[:count]) + (f" and {len(kinds) - count} more" if len(kinds) > count else "")
