"""A methods paragraph from the manifests."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from stages.datasets.channels import plain
from stages.datasets.ledger import added, listed
from stages.datasets.settings import RELEASES
from stages.dsp.epoching import BASELINE_SECONDS
from stages.errors import a_few
from stages.evaluate.results import TOPK, mean_of
from stages.features.backbones import CLIP_RN50, TIMM
from stages.features.layers import COLOUR, FINAL
from stages.model.architecture import BLENDS, LINEAR
from stages.model.wavelets import PAPER_BANDS, STATIC_FILTERS
from stages.preprocess.artifact import read_whiteners
from stages.preprocess.recorded import describes_recordings, read_described
from stages.report.blocks import Passage
from stages.report.references import Citations
from stages.report.runs import Run, by_method
from stages.report.wording import PAIRED, candidates, window
from stages.workspace.arrays import read_array
from stages.workspace.artifact import Artifact

DATASETS = {"things-eeg": "THINGS-EEG2", "things-eeg1": "THINGS-EEG1", "things-meg": "THINGS-MEG"}
FUSIONS = {
    "attention": "The network blended the two copies by attention computed from the brain signal",
    "linear": "The network blended the two copies in one learned proportion",
    "mask": "The network blended the two copies under one learned mask",
    "centre": "The network used only the copy that was sharpest at the centre",
    "saliency": "The network used only the copy that was sharpest where salient",
    "original": "Pictures were not blurred",
    "uncertainty": "Pictures were blurred away from the centre, and in training more strongly for responses that had "
    "matched their picture unusually badly",
    "bank": "The network represented each picture by a learned mix of evenly blurred copies",
}
CLOSED_FORM = (
    "A closed-form decoder whitened the signal over channels and time, predicted its most predictable components from "
    "the picture features by kernel ridge regression, and scored each picture by its likelihood. Layers and grid "
    "positions were weighted by marginal likelihood, and penalties by cross-validation over training concepts."
)
SPLITS = {
    "within-subject": "A separate model was trained for each participant",
    "loso": "Each participant was tested with a model trained on {others} other{s}",
    "joint": "One model was trained on the data of {others} participant{s}",
}
PROTOCOLS = {
    "paired": PAIRED,
    "new-pictures": "Test pictures were new, but their concepts may have occurred in training.",
    "unverified": "Leakage between training and test trials could not be ruled out.",
}
ENCODERS = {"mlp": "multilayer perceptron", "tsconv": "temporal-spatial convolution", "atm": "ATM", "ved": "VED"}
PICTURE_MAPS = {"linear": "a learned linear map", "adapter": "a learned two-layer adapter"}
REGIONS = {
    "weighted": "reduced to the leading components of the closed form's kernel",
    "mean": "averaged over the grid",
    "each": "kept apart for each grid position",
}


def _span(values: Iterable[float]) -> str:
    low, high = itemgetter(0, -1)(sorted(values))
    return f"{low:,g}" if low == high else f"{low:,g} to {high:,g}"


PREPARED_RELEASES = {release for releases in RELEASES.values() for release in releases} - {"raw"}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(items: Iterable[object]) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _summed(tallies: Iterable[Mapping[str, Any]], noun: str, kept: str) -> str:
    """Say how many of these were found and kept in all, and why the rest were not."""
    total = added(tallies)
    reasons = f" (left out, {listed(total['dropped'])})" * bool(total["dropped"])
    return f"Of {_counted(total['found'], noun)}, {total['kept']:,} {kept}{reasons}."


def _accounting(runs: Sequence[Run]) -> Iterator[str]:
    qualities = list({run.result["subject"]: run.inputs["test"].info["quality"] for run in runs}.values())
    if aligned := [quality["alignment"] for quality in qualities if quality.get("alignment")]:
        if clocks := [clock for each in aligned for clock in each["clocks"]]:
            yield (
                f"In {_counted(len(clocks), 'recording')}, the log's clock was fitted to the triggers (offset and "
                f"linear drift, at most {max(abs(clock['drift_ppm']) for clock in clocks)} ppm), and every trial was "
                "checked against that fit."
            )
        yield _summed((each["rows"] for each in aligned), "logged row", "gave trials")
        if any(each["events"]["found"] for each in aligned):
            yield _summed((each["events"] for each in aligned), "stimulus event", "marked a trial")
    trials = (split for quality in qualities for split in quality["trials"].values())
    yield _summed(trials, "trial", "entered the averages" + " of one fold" * bool(runs[0].result["folds"]))


def _baseline(epochs: Artifact) -> str | None:
    if not epochs.manifest.settings["baseline"]:
        return None
    if not describes_recordings(epochs):
        unsure = "The mean of up to 200 ms before picture onset was subtracted, where the files held it."
        return None if epochs.info["release"] in PREPARED_RELEASES else unsure
    recorded = read_described(epochs, None)
    seconds = 0 if recorded["published"] else min(BASELINE_SECONDS, -recorded["span"][0])
    return f"The mean of the {1000 * seconds:.0f} ms before picture onset was subtracted." if seconds > 0 else None


def _cleaning(runs: Sequence[Run]) -> Iterator[str]:
    epochs, settings = runs[0].inputs["test"], runs[0].inputs["test"].manifest.settings
    if any(out := [len(run.inputs["test"].info["quality"].get("left_out_channels", ())) for run in runs]):
        yield f"Channels without a brain signal in every run ({_span(out)} per participant) were left out."
    if any(bad := [len(run.inputs["test"].info["quality"]["bad_channels"]) for run in runs]):
        yield f"Bad channels ({_span(bad)} per participant) were interpolated, or zeroed if they had no position."
    if reference := settings["reference"]:
        spelt = {plain(name): name for name in epochs.info["channels"]}
        names = _listed(spelt.get(name, name.upper()) for name in reference)
        yield f"The EEG was re-referenced to {'the common average' if reference == ['average'] else names}."
    filters = [f"{edge}-pass at {settings[f'{edge}pass']:g} Hz" for edge in ("high", "low") if settings[f"{edge}pass"]]
    filters += [f"notch at {hz:g} Hz" for hz in settings["notch"]]
    if filters:
        yield f"Signals were filtered with zero-phase FIR filters ({_listed(filters)})."
        if epochs.manifest.stage_version > 1:
            yield "Training trials were filtered without the samples of any test trial."
    if delay := settings["trigger_delay"]:
        yield f"Picture onset was set {1000 * abs(delay):g} ms {'after' if delay > 0 else 'before'} the trigger."
    if limit := settings["reject"]:
        is_meg = describes_recordings(epochs) and read_described(epochs, None)["kind"] == "meg"
        unit = "fT (gradiometers: fT/cm)" if is_meg or epochs.info["dataset"] == "things-meg" else "µV"
        yield f"Trials with a peak-to-peak amplitude above {limit:g} {unit} in any channel were rejected."
    if baseline := _baseline(epochs):
        yield baseline


def _whitening(epochs: Artifact) -> str:
    if not read_whiteners(epochs):
        fitted_on = epochs.info["whitener"].removesuffix(", as released")
        released = f"The released epochs had been whitened, with a covariance estimated from {fitted_on}."
        return "No multivariate noise normalisation was applied to them." if fitted_on == "none" else released
    return (
        f"They were whitened across {len(read_array(epochs.path, 'whitener_channel'))} channels (multivariate noise "
        "normalisation), with a Ledoit-Wolf covariance estimated for each recording day from training trials only."
    )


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
    if days := settings["day"]:
        yield f"Only recording day{'s' * (len(days) > 1)} {_listed(days)} {'were' if days[1:] else 'was'} used."
    if settings["concepts"]:
        yield f"Training was limited to the first {settings['concepts']:,} concepts."
    yield from _cleaning(runs)
    yield from _accounting(runs)
    channels = _span(len(run.model.info["channels"]) for run in runs)
    span = f"ran from {window(info['window'], info['sfreq'])}" if info["samples"] > 1 else "held one value"
    yield f"Epochs {span} on {channels} channels. {_whitening(runs[0].inputs['test'])}"
    images, showings = (
        {split: _span(each[name][split] for each in infos) for split in ("train", "test")}
        for name in ("images", "repetitions")
    )
    yield (
        f"Responses were averaged over {showings['train']} showing{'' if showings['train'] == '1' else 's'} of each "
        f"of {images['train']} training pictures, and {showings['test']} of each of {images['test']} test pictures."
    )
    for split, name in (("train", "training"), ("test", "test")):
        if limit := settings[f"{split}_repetitions"]:
            yield f"No more than the first {_counted(limit, 'stored showing')} of a {name} picture entered its average."


def _blurring(run: Run, cite: Citations) -> Iterator[str]:
    settings, features = run.settings, run.inputs.get("features")
    fusion, recipe = settings["fusion"], (features or run.inputs["saliency"]).info["recipe"]
    blur, is_pair = recipe.get("saliency", recipe), fusion in (*BLENDS, "centre", "saliency")
    yield f"Pictures were {'cropped centrally' if blur['fit'] == 'crop' else 'padded with grey'} to a square."
    if is_pair:
        yield (
            f"Following CAIA{cite('caia')}, two blurred copies were made of each picture: one sharpest where the "
            f"{blur['backend']} detector{cite(blur['backend'])} found it salient, and one sharpest at its centre "
            f"(w0 = {blur['w0']:g}, g = {blur['g']:g})."
        )
    if not (settings.get("decoder") == LINEAR and fusion != "original"):
        level = (", at the level of their features" if features else ", pixel by pixel") * (fusion in BLENDS)
        text = (
            FUSIONS[fusion].replace("The network", "The regression")
            if settings["encoder"] == "ridge"
            else FUSIONS[fusion]
        )
        yield f"{text}{cite({'uncertainty': 'ubp', 'bank': 'ved'}.get(fusion, ''))}{level}."
    if settings.get("decoder", "network") != "network" and fusion != "original":
        yield "The closed-form decoder used the mean features of the blurred copies."


def _pictures(run: Run, cite: Citations) -> Iterator[str]:
    yield from _blurring(run, cite)
    features = run.inputs.get("features")
    if not features:
        yield (
            "Pictures were encoded by a small convolutional network, trained from random weights."
            if run.settings["image_network"] == "small"
            else f"Pictures were encoded by CLIP RN50{cite('clip')} from OpenCLIP{cite('open_clip')}, which was "
            f"{run.settings['image_network']} during training."
        )
        return
    recipe = features.info["recipe"]
    backbone, layers = recipe["backbone"], recipe["layer"].split()
    library = f"timm{cite('timm')}" if backbone.startswith(TIMM) else f"OpenCLIP{cite('open_clip')}"
    network = f"CLIP RN50{cite('clip')}" if backbone == CLIP_RN50 else backbone.removeprefix(TIMM)
    inner = [name for name in layers if name not in (COLOUR, FINAL)]
    taken = ([f"the activations at {_listed(inner)}"] if inner else []) + ["the final embedding"] * (FINAL in layers)
    parts = [f"{_listed(taken)} of a frozen {network} from {library}"]
    parts += ["the picture's local mean colour"] * (COLOUR in layers)
    pooled = f", pooled to a grid of {recipe['grid']} by {recipe['grid']}" * (recipe["grid"] > 1)
    yield f"Picture features were {', and '.join(parts)}{pooled}."
    if "size" in recipe:
        yield f"Pictures were reduced to {recipe['size']} pixels a side for this."
    if "gains" in recipe:
        yield f"Spatial-frequency bands were first scaled by {_listed(f'{gain:.2f}' for gain in recipe['gains'])}."
    if "sharp" in run.inputs:
        size = run.inputs["sharp"].info["recipe"].get("size")
        yield f"The same features were also taken of the unblurred picture{f', at {size} pixels a side' * bool(size)}."
    if recipe["precision"] != "float32":
        yield f"Features were computed in {recipe['precision']} precision."


def _loss(runs: Sequence[Run], cite: Citations) -> str:
    settings = runs[0].settings
    scale = (
        f"a fixed logit scale of {settings['logit_scale']:.3g}" if settings["logit_scale"] else "a learned logit scale"
    )
    unit = "both vectors" if settings["normalise"] == "both" else "the picture vector"
    details = [scale, f"{unit} normalised to unit length"]
    if settings["blend"] == "pixels" and settings["attention"] and settings["protocol"] != "paired":
        details.append(f"{_counted(settings['negatives'], 'negative picture')} for each response")
    terms = [f"a symmetric {'multi-positive ' * settings['multi_positive']}contrastive loss ({'; '.join(details)})"]
    if settings["boundary"] and settings["boundary_weight"]:
        terms.append(
            f"the boundary loss{cite('caia')} on matched similarities outside their running "
            f"{100 * settings['confidence']:g}% interval (weight {settings['boundary_weight']:g})"
        )
    if settings["entropy_weight"] and any(run.model.info["architecture"]["bands"] for run in runs):
        terms.append(f"the entropy of the band weights (weight {settings['entropy_weight']:g})")
    return f"Training minimised {'the sum of ' * (len(terms) > 1)}{_listed(terms)}."


def _network(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    settings, shapes = runs[0].settings, [run.model.info["architecture"] for run in runs]

    def either(part: str, names: Mapping[str, str]) -> str:
        """Validation may have chosen otherwise for each model."""
        return " or ".join(dict.fromkeys(names.get(shape[part], shape[part]) for shape in shapes))

    if banded := [shape for shape in shapes if shape["bands"]]:
        own = {"morlet": "Morlet wavelets", PAPER_BANDS: "Morlet wavelets with scales in samples, as in CAIA's code"}
        wavelets = own.get(settings["wavelet"], f"'{settings['wavelet']}' wavelets")
        some = f" in {len(banded)} of {len(shapes)} models" * (len(banded) < len(shapes))
        yield f"The network filtered the signal through five learnable bands{cite('caia')}{some}, made of {wavelets}."
    encoders = {shape["encoder"].removesuffix("-meg") for shape in shapes}
    dropout = f" (dropout {settings['dropout']:g})" * (encoders == {"mlp"})
    sources = "".join(map(cite, sorted(encoders)))
    yield f"Responses were embedded by the {either('encoder', ENCODERS)} encoder{sources}{dropout}."
    if "features" in runs[0].inputs:
        steps = [either("regions", REGIONS)] if runs[0].inputs["features"].info["recipe"]["grid"] > 1 else []
        if any(shape["picture_map"] != "none" for shape in shapes):
            steps.append(f"passed through {either('picture_map', PICTURE_MAPS)}")
        if steps:
            yield f"For the network, picture features were {_listed(steps)}."
    if settings["joint"]:
        yield "Each participant had a linear input layer of their own."
    yield _loss(runs, cite)
    if settings["mixup"]:
        yield "Each training response was mixed with another participant's response to the same picture."
    seeds = sorted({run.settings["seed"] for run in runs})
    rounded = ", with matrix products in bfloat16" * any(run.model.info.get("precision") == "bfloat16" for run in runs)
    yield (
        f"We used AdamW (learning rate {settings['learning_rate']:g}, betas {settings['momentum']:g} and 0.999, weight "
        f"decay {settings['weight_decay']:g}) on batches of up to {settings['batch_size']} for "
        f"{'up to ' * bool(settings.get('regularise'))}{_counted(settings['epochs'], 'epoch')} "
        f"(seed{'s' * (len(seeds) > 1)} {_listed(seeds)}){rounded}."
    )
    if settings.get("regularise"):
        start = ", the band weights started from each band's share of picture-driven power" * bool(banded)
        yield (
            f"The network's input was partly whitened{start}, its weights were averaged over epochs, and training "
            "stopped once the validation score no longer rose."
        )
    yield "We kept the epoch with the highest mean reciprocal rank on the validation concepts."
    if parts := settings["choose"]:
        chosen = (
            f"{run.name}: " + ", ".join(f"{t['part']} {t['chosen']}" for t in run.model.info["tried"]) for run in runs
        )
        yield f"The same score chose between two options for {_listed(parts)} ({a_few(chosen, 10)})."
    if settings["ensemble"] > 1:
        yield f"The scores of {settings['ensemble']} such networks, from different random weights, were averaged."


def _adaptation(runs: Sequence[Run]) -> Iterator[str]:
    settings, info = runs[0].settings, runs[0].model.info
    has_network, has_closed_form = info["architecture"]["encoder"] != LINEAR, "linear" in info
    own = (
        "the shared closed form was averaged with one fitted to the participant alone, by a weight chosen on validation"
    )
    if settings["joint"] and not settings["loso"] and has_closed_form:
        yield f"Where a participant had enough data, {own}."
    if not info.get("calibration"):
        return
    trials = _span(run.model.info["calibration"]["trials"] for run in runs)
    if settings["adapt"]:
        steps = ["an input layer was fitted for the network"] * has_network + [own] * has_closed_form
        yield (
            f"The model was then calibrated on the tested participant's responses to {settings['adapt']:,} training "
            f"pictures ({trials} trials): {', and '.join(steps)}."
        )
    if settings["mean_shift"]:
        yield f"The tested participant's embeddings were centred on {trials} of their unlabelled training trials."


def _training(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    settings, info = runs[0].settings, runs[0].model.info
    shape, held_out = info["architecture"], _span(len(run.model.info["validation_concepts"]) for run in runs)
    others = len(info["trained_on"])
    trained = SPLITS[info["split"]].format(others=others, s="s" * (others != 1))
    yield f"{trained}, with {held_out} training concepts held out for validation."
    if any(copies := [run.model.info.get("copies_left_out", 0) for run in runs]):
        yield f"Training pictures that were copies of a test picture ({_span(copies)}) were left out."
    if shape["static_filter"]:
        low, high = STATIC_FILTERS[shape["static_filter"]]
        reader = "regression" if shape["encoder"] == "ridge" else "network"
        yield f"The {reader}'s input was filtered to a fixed band, from {low:g} to {min(high, shape['rate'] / 2):g} Hz."
    has_network = shape["encoder"] not in ("ridge", LINEAR)
    if shape["encoder"] == "ridge":
        regions = f" ({REGIONS[shape['regions']]})" * (runs[0].inputs["features"].info["recipe"]["grid"] > 1)
        yield (
            "The model was a ridge regression from the response to the picture features"
            f"{regions}, with the penalty chosen by generalised cross-validation."
        )
    if has_network:
        yield from _network(runs, cite)
    if "linear" in info:
        yield CLOSED_FORM
    weights = [run.model.info["network_weight"] for run in runs] if has_network and "linear" in info else []
    if weights:
        alone = ", so the reported scores are the closed form's alone" * (not any(weights))
        yield (
            "The two decoders' scores were averaged with a weight chosen on the validation concepts, which gave the "
            f"network a weight of {_span(weights)}{alone}."
        )
    if settings.get("refit"):
        again = ", the network for the number of epochs that had been chosen" * (
            has_network and (not weights or any(weights))
        )
        yield f"The final model was then fitted again with the validation concepts included{again}."
    yield from _adaptation(runs)


def _scoring(runs: Sequence[Run], cite: Citations) -> Iterator[str]:
    results = [run.result for run in runs]
    ranked = " or ".join(dict.fromkeys(map(candidates, results)))
    protocols = list(dict.fromkeys(result["protocol"] for result in results))
    if folds := results[0]["folds"]:
        yield f"We cross-validated over concepts in {folds} folds, and pooled the folds' test responses."
        if missing := results[0]["missing_folds"]:
            yield f"INCOMPLETE: {len(missing)} of the folds were not scored."
    yield f"For each test response, {ranked} pictures were ranked by score ({_listed(protocols)} protocol)."
    yield from (PROTOCOLS[name] for name in protocols if name in PROTOCOLS)
    if blocked := [result for result in results if result.get("blocked")]:
        yield (
            "Pictures that were shown close in time looked alike (Mantel test), so each response was ranked only among "
            "the test pictures that time could not tell from its own. Pictures with no such rival "
            f"({_span(result['n_without_rival'] for result in blocked)}) were not scored."
        )
    if results[0]["whitener_saw_test"]:
        yield "The released files had been whitened with test trials included."
    if mean := mean_of(results, TOPK):
        form = "top-{} accuracy was {:.1%} (95% interval {:.1%} to {:.1%}; chance {:.1%})"
        figures = (form.format(k, *(mean[f"top{k}{end}"] for end in ("", "_low", "_high", "_chance"))) for k in TOPK)
        several = len({result["run"] for result in results}) > 1
        yield f"{'Mean ' * several}{', and '.join(figures)}.".capitalize()
        yield f"Two-way accuracy was {mean['way2']:.1%}, which is {mean['verdict']} (p = {mean['p']:.2g})."
    versions: dict[str, set[str]] = {}
    for artifact in (artifact for run in runs for artifact in run.made_from):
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
