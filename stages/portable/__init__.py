"""A model that works without its workspace or recordings. `Decoder` is the Python interface."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stages.portable.decoder import Decoder

__all__ = ["Decoder"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `caia --help` can read the settings without PyTorch."""
    if name not in __all__:
        raise AttributeError(name)
    from stages.portable.decoder import Decoder

    return Decoder
