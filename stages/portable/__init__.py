"""A model that works without its workspace or recordings. `Decoder` is the Python interface."""

from stages.portable.decoder import Decoder

__all__ = ["Decoder"]
