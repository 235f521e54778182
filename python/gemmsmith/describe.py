"""`python -m gemmsmith.describe MODEL` prints a model's layers as JSON, for `gemmsmith` to read."""

import argparse
import contextlib
import json
import os
import sys
from typing import Any

from ._core import Error, InputError


def describe(
    model: str | os.PathLike[str], *, home: str | None = None, quantized: bool = True
) -> dict[str, Any]:
    """The layers of a config.json, of a checkpoint's folder or of a hub name. No code of the model's is run.

    `home` is the folder with the files beside the config. Without `quantized`, the checkpoint's quantisation
    is not read.
    """
    from .torch._description.building import build, read_config
    from .torch._description.layers import Description

    source = os.fspath(model)
    if home is None and (os.path.basename(source) == "config.json" or not os.path.isfile(source)):
        home = os.path.dirname(os.path.abspath(source)) if os.path.isfile(source) else source
    try:
        config, settings = read_config(source, home if quantized else None)
        built, notes = build(config)
        return Description(built, settings if quantized else None, notes).as_json()
    except Error:
        raise
    except Exception as error:
        # Each model raises what it likes at a config that does not suit it.
        raise InputError(f"transformers cannot build it: {type(error).__name__}: {error}") from error


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gemmsmith.describe", description=__doc__)
    parser.add_argument("model", help="a config.json, a checkpoint's folder or a name on the hub")
    parser.add_argument("--home", help="the folder with the files that belong to the config")
    parser.add_argument("--unquantized", action="store_true", help="leave out the checkpoint's quantisation")
    options = parser.parse_args()
    # Some layers fetch kernels from the hub as they are built.
    os.environ["USE_HUB_KERNELS"] = "0"
    try:
        with contextlib.redirect_stdout(sys.stderr):
            description = describe(options.model, home=options.home, quantized=not options.unquantized)
    except (Error, ImportError) as error:
        parser.exit(2, " ".join(str(error).split())[:600] + "\n")
    print(json.dumps(description, indent=1))


if __name__ == "__main__":
    main()
