"""A methods paragraph from the manifests, and every setting behind it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from stages.datasets.settings import RELEASES
from stages.errors import CaiaError, a_few
from stages.evaluate.results import TOPK, mean_of
from stages.features.backbones import CLIP_RN50, TIMM
from stages.model.architecture import BLENDS, LINEAR
from stages.model.wavelets import STATIC_FILTERS
from stages.report.blocks import Passage, Table
from stages.report.references import Citations
from stages.report.runs import Run, by_method
from stages.report.wording import PAIRED, window
from stages.workspace.artifact import Artifact

DATASETS = {"things-eeg": "THINGS-EEG2", "things-eeg1": "THINGS-EEG1", "things-meg": "THINGS-MEG"}
FUSIONS = {
    "attention": "The two copies were blended by attention from the brain signal",
    "linear": "The two copies were blended in one learned proportion",
    "mask": "The two copies were blended under one learned mask",
    "centre": "Only the centre copy was used",
    "saliency": "Only the saliency copy was used",
    "original": "Pictures were not blurred",
    "uncertainty": "Pictures were blurred away from the centre, under the uncertainty rule",
    "bank": "Each picture was a learned mix of evenly blurred copies",
}
CLOSED_FORM = (
    "A closed-form decoder whitened the signal over channels and time, predicted its most predictable components from "
    "the features by kernel ridge regression, and scored each picture by its likelihood. Layers and grid positions "
    "were weighted by marginal likelihood, and penalties by cross-validation over training concepts."
)
REGULARISED = "The network's input was partly whitened, its weights were averaged over epochs, and it stopped early."
SPLITS = {
    "within-subject": "A model was trained for each participant",
    "loso": "Each participant was tested with a model trained on others ({others})",
    "joint": "One model was trained on {others}, with a layer for each",
}


def _span(values: Iterable[float]) -> str:
    listed = list(values)
    low, high = min(listed), max(listed)
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


PREPARED_RELEASES = {release for releases in RELEASES.values() for release in releases} - {"raw"}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _made_from(run: Run) -> list[Artifact]:
    """The artifacts whose settings shaped a model, in order."""
    saliency = []
    with suppress(CaiaError):
        saliency.append(run.artifact("saliency"))
    return [run.inputs["test"], *saliency, *filter(None, [run.inputs.get("features")]), run.model]


def _data(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    infos, settings = [run.inputs["test"].info for run in runs], runs[0].inputs["test"].manifest.settings
    info, subjects = infos[0], len({info["subject"] for info in infos})
    people, dataset = _counted(subjects, "participant"), DATASETS.get(info["dataset"])
    if runs[0].result["simulated"]:
        yield f"We analysed simulated recordings of {people}, made by caia's simulator."
    elif dataset:
        yield f"We analysed {people} from {dataset}{cite(info['dataset'])}, in its '{info['release']}' release."
    else:
        yield f"We analysed recordings of {people}."
    cleaning = {
        "highpass": "a high-pass filter at {:g} Hz",
        "lowpass": "a low-pass filter at {:g} Hz",
        "notch": "a notch at {} Hz",
        "reference": "a new reference ({})",
        "reject": "rejection of trials that swing by over {:g} µV (MEG: fT)",
        "trigger_delay": "a trigger delay of {:g} s",
    }
    given = {name: ", ".join(map(str, value)) if isinstance(value, list) else value for name, value in settings.items()}
    steps = [text.format(given[name]) for name, text in cleaning.items() if given[name]]
    if bad := max(len(each["quality"]["bad_channels"]) for each in infos):
        steps.append(f"interpolation of up to {_counted(bad, 'bad channel')}")
    if settings["baseline"] and info["release"] not in PREPARED_RELEASES:
        steps.append("subtraction of the mean of up to 200 ms before each picture, where the files held them")
    if steps:
        yield f"We applied {', '.join(steps)}."
    channels = _span(len(run.model.info["channels"]) for run in runs)
    whitened = "were not whitened" if info["whitener"] == "none" else f"were whitened (fitted on {info['whitener']})"
    span = f"ran from {window(info['window'], info['sfreq'])}" if info["samples"] > 1 else "had one value"
    yield f"Epochs {span} on {channels} channels, and {whitened}."
    images, showings = (
        {split: _span(each[name][split] for each in infos) for split in ("train", "test")}
        for name in ("images", "repetitions")
    )
    yield (
        f"Responses were averaged over {showings['train']} showing{'' if showings['train'] == '1' else 's'} of each "
        f"of {images['train']} training pictures, and {showings['test']} of each of {images['test']} test pictures."
    )


def _pictures(run: Run, cite: Citations) -> Iterator[str]:
    fusion, features = run.settings["fusion"], run.inputs.get("features")
    recipe = (features or run.inputs["saliency"]).info["recipe"]
    if fusion in (*BLENDS, "centre", "saliency"):
        blur = recipe["saliency"] if features else recipe
        yield (
            f"Following CAIA{cite('caia')}, each picture was blurred twice: away from its salient parts, by the "
            f"{blur['backend']} detector{cite(blur['backend'])}, and away from its centre (w0 = {blur['w0']:g}, "
            f"g = {blur['g']:g})."
        )
    level = (", on cached features" if features else ", pixel by pixel") * (fusion in BLENDS)
    yield f"{FUSIONS[fusion]}{cite({'uncertainty': 'ubp', 'bank': 'ved'}.get(fusion, ''))}{level}."
    if not features and run.settings["image_network"] == "small":
        yield "The image network was a small convolutional one, trained from nothing."
        return
    backbone = recipe["backbone"] if features else CLIP_RN50
    library = f"timm{cite('timm')}" if backbone.startswith(TIMM) else f"OpenCLIP{cite('open_clip')}"
    network = f"CLIP RN50{cite('clip')}" if backbone == CLIP_RN50 else backbone.removeprefix(TIMM)
    if not features:
        yield f"The image network was {network} from {library}, {run.settings['image_network']}."
        return
    pooled = f", pooled to a grid of {recipe['grid']} by {recipe['grid']}" * (recipe["grid"] > 1)
    yield f"Picture features came from a frozen {network} in {library}, at layer {recipe['layer']}{pooled}."
    if "sharp" in run.inputs:
        size = run.inputs["sharp"].info["recipe"].get("size")
        yield f"The same features were taken of the sharp picture{f', at {size} pixels a side' * bool(size)}."
    if "size" in recipe:
        yield f"Its input was reduced to {recipe['size']} pixels a side."
    if "gains" in recipe:
        yield f"Spatial-frequency bands were first scaled by {', '.join(f'{gain:.2f}' for gain in recipe['gains'])}."
    if recipe["precision"] != "float32":
        yield f"The network computed in {recipe['precision']}."


def _training(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    settings, info = runs[0].settings, runs[0].model.info
    if parts := settings["choose"]:
        chosen = (
            f"{run.name}: " + ", ".join(f"{t['part']} {t['chosen']}" for t in run.model.info["tried"]) for run in runs
        )
        yield f"Validation chose between two options for {' and '.join(parts)} ({a_few(chosen, 10)})."
    shape, held_out = info["architecture"], _span(len(run.model.info["validation_concepts"]) for run in runs)
    if shape["bands"]:
        yield f"The signal passed through five learnable bands, of the '{shape['wavelet']}' wavelet{cite('caia')}."
    elif shape["static_filter"]:
        low, high = STATIC_FILTERS[shape["static_filter"]]
        yield f"The signal passed through a fixed filter, from {low:g} to {min(high, shape['rate'] / 2):g} Hz."
    trained = SPLITS[info["split"]].format(others=_counted(len(info["trained_on"]), "participant"))
    if (encoder := shape["encoder"]) == "ridge":
        yield (
            f"{trained}. It was a ridge regression, with the penalty chosen by generalised cross-validation. "
            f"{held_out} training concepts were held out."
        )
    elif encoder == LINEAR:
        yield f"{trained}. {CLOSED_FORM} {held_out} training concepts were held out for validation."
    else:
        boundary = (
            f" plus the boundary loss{cite('caia')} at weight {settings['boundary_weight']:g}" * settings["boundary"]
        )
        seeds = sorted({run.settings["seed"] for run in runs})
        yield (
            f"{trained}. It had the '{encoder}' encoder{cite(encoder.removesuffix('-meg'))}, and minimised a "
            f"{'multi-positive ' * settings['multi_positive']}contrastive loss{boundary} (AdamW, learning rate "
            f"{settings['learning_rate']:g}, weight decay {settings['weight_decay']:g}, batches of up to "
            f"{settings['batch_size']}, up to {_counted(settings['epochs'], 'epoch')}, seed{'s' * (len(seeds) > 1)} "
            f"{', '.join(map(str, seeds))}). We kept the epoch with the best mean reciprocal rank on {held_out} "
            "held-out training concepts."
        )
    if settings["mixup"]:
        yield "In training, each response was mixed with another participant's to the same picture."
    if shape.get("regularise"):
        yield REGULARISED
    if settings["ensemble"] > 1 and encoder != LINEAR:
        yield f"The scores of {settings['ensemble']} such models were averaged."
    if "linear" in info and encoder != LINEAR:
        weights = _span(run.model.info["network_weight"] for run in runs)
        yield f"{CLOSED_FORM} The two were joined by a weight chosen on the held-out concepts (network: {weights})."
    if settings.get("refit"):
        yield "The final model was then fitted to the held-out concepts too."
    if info.get("calibration"):
        trials = _span(run.model.info["calibration"]["trials"] for run in runs)
        yield f"The model was then calibrated on {trials} of the tested participant's training trials."


def _scoring(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    results, candidates = [run.result for run in runs], _span(len(run.scored.candidates) for run in runs)
    if folds := results[0]["folds"]:
        yield f"We cross-validated over concepts in {folds} folds, and pooled the folds' test responses."
        if missing := results[0]["missing_folds"]:
            yield f"INCOMPLETE: {len(missing)} of the folds were not scored."
    yield f"Each test response ranked {candidates} pictures by the model's score ({results[0]['protocol']} protocol)."
    if results[0]["protocol"] == "paired":
        yield PAIRED
    if results[0]["whitener_saw_test"]:
        yield "The released files had been whitened with test trials included."
    if mean := mean_of(results, TOPK):
        form = "top-{} accuracy was {:.1%} (95% interval {:.1%} to {:.1%}; chance {:.1%})"
        figures = (form.format(k, *(mean[f"top{k}{end}"] for end in ("", "_low", "_high", "_chance"))) for k in TOPK)
        several = len({result["run"] for result in results}) > 1
        yield f"{'Mean ' * several}{', and '.join(figures)}.".capitalize()
        yield f"Two-way accuracy was {mean['way2']:.1%}, which is {mean['verdict']} (p = {mean['p']:.2g})."
    versions: dict[str, set[str]] = {}
    for artifact in (artifact for run in runs for artifact in _made_from(run)):
        for library, version in artifact.manifest.libraries.items():
            versions.setdefault(library, set()).add(version)
    used = (f"{name} {' and '.join(sorted(versions[name]))}" for name in sorted(versions))
    yield f"Software: {', '.join(each + cite('mne') if each.startswith('mne ') else each for each in used)}."


def methods(runs: Sequence[Run]) -> Passage:
    cite = Citations()
    paragraphs = [
        " ".join([*_data(alike, cite), *_pictures(alike[0], cite), *_training(alike, cite), *_scoring(alike, cite)])
        for alike in by_method(runs)
    ]
    return Passage("methods", paragraphs, sorted(cite.entries))


def settings_table(runs: Sequence[Run]) -> Table:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for run, *others in by_method(runs):
        for manifest in (artifact.manifest for artifact in _made_from(run)):
            for name, value in manifest.settings.items():
                text = " ".join(map(str, value)) if isinstance(value, list) else "" if value is None else str(value)
                row = rows.setdefault((manifest.stage, name), {"stage": manifest.stage, "setting": name})
                row[run.name + f" and {len(others)} alike" * bool(others)] = text
    given = [row for row in rows.values() if any(list(row.values())[2:])]
    return Table("settings", "Every setting", given, "From the manifests. Unset ones are left out.", folded=True)
