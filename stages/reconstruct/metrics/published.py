"""Scores that others have published for the Natural Scenes Dataset. None was measured with caia."""

from stages.reconstruct.metrics.protocols import EIGHT

POSTER = "frequency-filter poster; subject, split and protocol not stated"
_ROWS = [
    ("Brain-Diffuser, no filter", POSTER, (0.304, 0.293, 0.9684, 0.9748, 0.886, 0.925, 0.761, 0.410)),
    ("Frequency filter, 4 bands", POSTER, (0.2902, 0.2914, 0.9494, 0.9680, 0.8811, 0.9185, 0.7725, 0.4176)),
    ("Frequency filter, 8 bands", POSTER, (0.0738, 0.2633, 0.8682, 0.9313, 0.8600, 0.9181, 0.7986, 0.4520)),
    ("Frequency filter, 16 bands", POSTER, (0.2734, 0.2961, 0.9625, 0.9746, 0.8836, 0.9265, 0.7672, 0.4141)),
    (
        "MindEye, best of 16 samples",
        "its authors' metrics notebook; subject 1, mindeye protocol",
        (0.392, 0.347, 0.974, 0.987, 0.945, 0.943, 0.635, 0.358),
    ),
    (
        "MindEye2, 40 scans",
        "its authors' evaluation notebook; subject 1, mindeye protocol",
        (0.374, 0.439, 0.979, 0.991, 0.960, 0.937, 0.607, 0.336),
    ),
]
PUBLISHED = [
    {"method": method, "source": source, "data": "published", **dict(zip(EIGHT, scores, strict=True))}
    for method, source, scores in _ROWS
]
