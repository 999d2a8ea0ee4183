"""Finds the values of black and white in a grey picture that is not stored as bytes.

Programs often keep 8 or 12 bits in a wider type without saying so, and floats have no range of their own.
"""

import numpy as np

OVERSHOOT = 0.25  # of white: resampling rings past the ends of the range
DARKEST = 0.125  # of white: a picture that never gets brighter may be on some other scale
FEWEST_LEVELS = 4  # that are evenly spaced by more than luck

Scale = tuple[int, int]  # the values of black and of white


def _was_bytes(levels: np.ndarray, black: int, white: int) -> bool:
    """Tell whether these are 256 levels, stretched or shifted to this scale. That shows however dark the picture."""
    for step in ((white - black) / 255, (white - black + 1) / 256):
        steps = (levels - black) / step
        if steps[0] >= 0 and steps[-1] <= 255 and np.abs(steps - np.rint(steps)).max() * step < 0.501:
            return len(levels) >= FEWEST_LEVELS and np.diff(np.rint(steps)).min() == 1
    return False


def scale_of(values: np.ndarray) -> Scale | None:
    """Return the usual scale that the values fit, or None if they fit none or several. It is never their own range."""
    levels, is_float = np.unique(values).astype(float), values.dtype.kind == "f"
    low, high, slack = levels[0], levels[-1], OVERSHOOT * is_float
    if not np.isfinite(levels).all():
        return None
    if is_float and -slack <= low <= high <= 1 + slack:
        return 0, 1
    whole = not (levels % 1).any()
    least, most = (0, 65535) if is_float else (int(np.iinfo(values.dtype).min), int(np.iinfo(values.dtype).max))
    deep = min(most, 65535)
    for scale in ((least, most), (0, most), (0, deep), (0, 4095)):
        if 255 < scale[1] <= most and _was_bytes(levels, *scale):
            return scale
    if least < 0 and (low < 0 or most < 255):  # the middle grey of a signed type is 0
        return (least, most) if low <= DARKEST * least or most < 255 else None
    if not high and not low:
        return 0, most
    if high in (1023, 16383):  # saturated, at 10 or 14 bits
        return 0, int(high)
    # The least value of the brightest pixel: below it the picture is a mask, or may have 10 bits or 24.
    dimmest = {255: 2 if whole else DARKEST * 255, 4095: 1024, deep: 4096, most: DARKEST * most}
    for white, needed in dimmest.items():
        reach = slack * white * (not whole)
        if -reach <= low and needed <= high <= white + reach:
            return 0, white
    return None
