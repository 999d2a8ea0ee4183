"""Finds the artifacts that could not be made again, because their source files are gone or hold something else."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from stages.errors import CaiaError
from stages.pipeline.choices import Choices
from stages.workspace.artifact import Manifest
from stages.workspace.checksums import digest_of_value
from stages.workspace.store import Workspace
from stages.workspace.survey import Entry


def _lost_weights(choices: Choices) -> set[str]:
    """The digests of the user's own weights files that are no longer anywhere."""
    known = choices.seen.weights
    there = {digest for name, digest in known.items() if choices.absolute({"weights": name})["weights"].exists()}
    return set(known.values()) - there


def orphans_among(workspace: Workspace, choices: Choices, entries: Sequence[Entry]) -> set[str]:
    """Return the keys of those that read the user's files, unless all of these are known to be there still."""
    manifests, places = dict[str, Manifest](), dict[str, list[object]]()
    for entry in entries:
        with suppress(CaiaError):  # a damaged one may still hold most of what it did
            manifests[entry.key] = workspace.manifest(entry.path)
            places[entry.key] = [
                each.place for each in workspace.origins(entry.path) if each.is_intact(workspace.digests)
            ]

    def of(stage: str) -> list[Manifest]:
        return [manifest for manifest in manifests.values() if manifest.stage == stage]

    def are_there(manifest: Manifest, witnesses: Iterable[Manifest]) -> bool:
        return any(places[other.key] and manifest.sources.items() <= other.sources.items() for other in witnesses)

    pictures = [each for each in of("pictures") if are_there(each, of("pictures"))]
    contents = {digest_of_value(sorted(set(each.sources.values()))) for each in pictures}
    # Recordings are read against their pictures, so epochs need both.
    with_pictures = [place for each in pictures for place in places[each.key]]
    readable = [each for each in of("epochs") if any(place in with_pictures for place in places[each.key])]
    lacks_pictures, lost_weights = len(pictures) < len(of("pictures")), _lost_weights(choices)

    def is_orphan(manifest: Manifest) -> bool:
        if manifest.sources.get("weights") in lost_weights:
            return True
        match manifest.stage:
            case "epochs":
                return not are_there(manifest, readable)
            case "pictures" | "prepared" if manifest.sources:
                return not are_there(manifest, of(manifest.stage))
            case "saliency" | "features" if "pictures" in manifest.sources:
                return manifest.sources["pictures"] not in contents
            case "features":  # of blur pairs that may have been cleaned away
                return lacks_pictures and manifest.inputs["saliency"] not in manifests
            case "thumbnails":
                return lacks_pictures
        return False

    return {key for key, manifest in manifests.items() if is_orphan(manifest)}


def with_dependents(keys: set[str], entries: Sequence[Entry]) -> set[str]:
    """Add all that was built on these artifacts, directly or not."""
    built = {entry.key for entry in entries if entry.manifest and not keys.isdisjoint(entry.manifest.inputs.values())}
    return keys if built <= keys else with_dependents(keys | built, entries)
