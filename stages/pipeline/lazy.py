"""Planning is quick, because heavy imports wait until a build."""

import pkgutil
from typing import Any


def build_with(function: str, *arguments: Any) -> dict[str, Any]:
    """`function` is 'module:name' under `stages`."""
    return pkgutil.resolve_name(f"stages.{function}")(*arguments)
