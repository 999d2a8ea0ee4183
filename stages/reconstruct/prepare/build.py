"""Writes one subject's prepared artifact."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from stages.datasets.fmri.derived import read_algonauts, read_brain_diffuser
from stages.datasets.fmri.nsd import read_raw
from stages.datasets.fmri.plain import read_plain
from stages.datasets.fmri.study import UNSPLIT, Study
from stages.reconstruct.prepare.columns import choose_columns
from stages.reconstruct.prepare.pictures import write_pictures
from stages.reconstruct.prepare.settings import PrepareSettings
from stages.reconstruct.prepare.splitting import copied_rows, split_rows
from stages.workspace.arrays import write_arrays
from stages.workspace.artifact import Job
from stages.workspace.resuming import SCRATCH

CAUTIONS = {
    "test_pictures_in_train": "{:,} of {:,} test rows show a picture that is also in training, so the scores are "
    "for seen pictures, not new ones. 'prepare --unseen' drops those training rows.",
    "missing_features": "Columns that are NaN or infinite in training were dropped: {:,}.",
    "filled_values": "NaN or infinite values were given their column's training mean: {:,}.",
}


def write_study(job: Job, study: Study, settings: PrepareSettings) -> dict[str, Any]:
    parts, shared, remarks = split_rows(study.parts, settings, job.out / SCRATCH / "compared.json")
    columns, dropped = choose_columns(parts["train"].responses, study.scale)
    write_arrays(job.out, kept=columns.kept, train_mean=columns.mean)
    for split, part in parts.items():
        digests = write_pictures(job.out, split, part)
        arrays = {"responses": columns.applied(part.responses), "picture": digests, "image": part.images}
        arrays |= {} if part.captions is None else {"captions": part.captions}
        write_arrays(job.out, **{f"{split}_{name}": array for name, array in arrays.items()})

    train, test = parts["train"], parts["test"]
    counts = {
        **shared,
        "test_responses_in_train": int(copied_rows(test.responses, train.responses).sum()),
        "missing_features": dropped["missing"],
        "constant_features": dropped["constant"],
        "filled_values": sum(int((~np.isfinite(part.responses)).sum(0)[columns.kept].sum()) for part in (train, test)),
    }
    noticed = [sentence.format(counts[name], len(test.images)) for name, sentence in CAUTIONS.items() if counts[name]]
    return {
        "n_train": len(train.images),
        "n_test": len(test.images),
        "n_features": len(columns.kept),
        "n_source_features": train.responses.shape[1],
        "picture_size": list(test.picture(test.numbers[0]).shape[:2]),
        "captions": train.captions is not None,
        "scale": study.scale,
        "split": "held out" if UNSPLIT in study.parts else "given",
        **counts,
        **study.facts,
        "cautions": [*noticed, *remarks, *study.cautions],
    }


def build_prepared(
    job: Job, layout: str, subject: str, files: Mapping[str, Path], source: Path, settings: PrepareSettings
) -> dict[str, Any]:
    if layout == "arrays":
        keys = {"responses": settings.response_keys, "pictures": settings.picture_keys}
        study = read_plain(files, source, keys, settings.picture_shape, settings.order)
    elif layout == "brain-diffuser":
        study = read_brain_diffuser(files)
    elif layout == "algonauts":
        study = read_algonauts(files, int(subject.removeprefix("sub-")))
    else:
        study = read_raw(files, int(subject.removeprefix("sub-")), job.out / SCRATCH)
    return write_study(job, study, settings)
