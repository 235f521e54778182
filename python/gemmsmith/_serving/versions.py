"""Whether a server is one that our adapter understands."""

import inspect
import pkgutil
import re

Version = tuple[int, int]


def objection(version: str, oldest: Version, newest: Version, hooks: dict[str, str]) -> str | None:
    """`hooks` has the parameters of each function that we wrap or stand in for, by "module:name"."""
    found = re.match(r"(\d+)\.(\d+)", version)
    if found is None or not oldest <= (int(found[1]), int(found[2])) <= newest:
        return "it knows the versions from {}.{} to {}.{}".format(*oldest, *newest)
    for name, expected in hooks.items():
        try:
            parameters = " ".join(inspect.signature(pkgutil.resolve_name(name)).parameters)
        except (ImportError, AttributeError) as error:
            return f"{name} is missing ({error})"
        if parameters != expected:
            return f"{name} takes ({parameters}), not ({expected})"
    return None
