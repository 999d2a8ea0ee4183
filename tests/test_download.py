import hashlib
import io
import os
import random
import select
import shlex
import shutil
import stat
import subprocess
import sys
import time
import zipfile
from email.utils import formatdate
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from filelock import FileLock
from huggingface_hub import constants
from mirror import Mirror, cut_after, instead

from stages.errors import CaiaError
from stages.reconstruct.metrics import networks
from stages.weights.published import Published, sha256_of_file

UBP = "Haitao999/things-eeg"
TRAIN = "Preprocessed_data_250Hz_whiten/sub-01/train.pt"
ONE = "download things-eeg --subject 1 --only recordings"
ARCHIVE = f"{ONE} --release authors-17"
CHUNK = 1024
PAGE = b"\n<!DOCTYPE html><html><body>Please sign in</body></html>"
PASSWORD = "sésame ouvre-toi"


def noise(name, size=10 * CHUNK):
    return random.Random(name).randbytes(size)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def files_in(folder, start=None):
    return {p.relative_to(start or folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def visible(folder):
    """What a reader would find."""
    return {name: content for name, content in files_in(folder).items() if "/." not in f"/{name}"}


def partial_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob(".*.part"))


def made_up(*paths):
    return {path: noise(path) for path in paths}


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    server = Mirror()
    server.projects[UBP] = made_up(
        *(
            f"Preprocessed_data_250Hz_whiten/sub-0{number}/{split}.pt"
            for number in (1, 2)
            for split in ("train", "test")
        )
    )
    server.projects["y63gw"] = made_up("image_metadata.npy", "LICENSE.txt") | {
        f"{split}_images.zip": zipped(made_up(f"{split}_images/00001_cat/cat_01s.jpg"))
        for split in ("training", "test")
    }
    monkeypatch.setenv("CAIA_MIRROR", server.url)
    monkeypatch.delenv("CAIA_THINGS_PASSWORD", raising=False)
    # Small files stand in for large ones, and retries do not wait.
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", CHUNK)
    server.waits = []
    monkeypatch.setattr("time.sleep", server.waits.append)
    monkeypatch.setattr("stages.hub._closed_until", {})
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def things(mirror, tmp_path):
    """THINGS-MEG, THINGS-EEG1 and the picture database, which Info-ZIP encrypts."""
    if not shutil.which("zip"):
        pytest.skip("the zip program is not installed")
    pictures = made_up("object_images/cat/cat_01b.jpg", "object_images/dog/dog_02s.jpg")
    pictures["object_images/dog/dog_01b.jpg"] = noise("compressible", 100) * 50
    zipfile.ZipFile(io.BytesIO(zipped(pictures))).extractall(tmp_path)
    subprocess.run(["zip", "-qr", "-P", PASSWORD, "locked.zip", "object_images"], cwd=tmp_path, check=True)
    index = made_up("01_image-level/image-paths.csv")
    mirror.projects["jum2f"] = index | {"images_THINGS.zip": (tmp_path / "locked.zip").read_bytes()}
    mirror.projects["jum2f"] |= made_up("password_images.txt", "01_image-level/other.csv")
    meg = made_up(
        *(f"derivatives/preprocessed/preprocessed_P1-epo{part}.fif" for part in ("", "-1", "-2", "-3")),
        "sourcedata/sample_attributes_P1.csv",
    )
    others = made_up("derivatives/preprocessed/P1_cosmofile.mat", "sourcedata/sample_attributes_P2.csv")
    mirror.projects["ds004212"] = meg | others
    eeg = made_up(
        *(f"sub-01/eeg/sub-01_task-rsvp_{end}" for end in ("eeg.eeg", "eeg.vhdr", "events.tsv")),
        *("participants.tsv", "dataset_description.json", "task-rsvp_events.json"),
    )
    mirror.projects["ds003825"] = eeg | made_up(
        "sub-02/eeg/a.eeg", "sub-01/eeg/._a.tsv", "derivatives/sub-01/eeg/a.set"
    )
    return SimpleNamespace(pictures=pictures | index, meg=meg, eeg=eeg)


@pytest.mark.parametrize(
    ("release", "project", "folder"),
    [
        ("raw", "18470912", "raw_data/sub-01"),
        ("authors-17", "anp5v", "preprocessed_data/sub-01"),
        ("authors-63", "anp5v", "preprocessed_data/sub-01__63_channels"),
        ("nice", "LidongYang/EEG_Image_decode", "Preprocessed_data_250Hz"),
        ("ubp", UBP, "Preprocessed_data_250Hz_whiten"),
    ],
)
def test_a_downloaded_release_is_preprocessed_and_not_fetched_twice(empty, mirror, simulated, release, project, folder):
    published = simulated(release)
    recordings = published / folder
    files = files_in(recordings, recordings.parent)
    mirror.projects[project] = {f"{recordings.name}.zip": zipped(files)} if "sub-" in folder else files
    pictures = next(published.rglob("image_metadata.npy")).parent if release != "ubp" else published / "Image_set"
    for name in ("training_images", "test_images"):
        mirror.projects["y63gw"][f"{name}.zip"] = zipped(files_in(pictures / name, pictures))
    mirror.projects["y63gw"]["image_metadata.npy"] = next(simulated("raw").rglob("image_metadata.npy")).read_bytes()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1 << 20)
        result = empty.json("download things-eeg --subject 1 --release", release)
    assert result["downloaded_bytes"] == result["total_bytes"] == sum(file["bytes"] for file in result["files"])
    ours = {name: content for name, content in visible(empty.data).items() if "sub-" in name}
    assert ours == {name: content for name, content in visible(published).items() if "sub-01" in name}
    assert partial_bytes(empty.data) == 0

    assert result["next"] == f"caia preprocess things-eeg --subject 01 --release {release}"
    (epochs,) = empty.json(result["next"].removeprefix("caia"))["artifacts"]
    assert [again["key"] for again in empty.json("preprocess things-eeg")["artifacts"]] == [epochs["key"]]

    mirror.transfers.clear()
    assert "Up to date" in empty.ok("download things-eeg --subject 1 --release", release).stdout
    assert mirror.transfers == []


def test_a_dry_run_shows_sizes_and_terms_and_writes_nothing(empty, mirror):
    result = empty.ok("download things-eeg --subject 2 --dry-run")
    assert "sub-02" in result.stdout and "20.5kB" in result.stdout and "sub-01" not in result.stdout
    assert "CC BY 4.0" in result.stdout and "https://osf.io/y63gw/ - for research only" in result.stdout
    assert "next: caia download things-eeg --subject 02 --release ubp" in result.stderr
    listed = empty.json("download things-eeg --only recordings --dry-run")
    assert listed["missing_bytes"] == 40 * CHUNK and {file["state"] for file in listed["files"]} == {"missing"}
    assert mirror.transfers == [] and list(empty.root.iterdir()) == []


def test_every_subject_needs_consent(empty, mirror):
    assert "41.0kB. Choose some with --subject, or add --yes" in empty.fails("download things-eeg --only recordings")
    assert mirror.transfers == []
    log = empty.ok("download things-eeg --only recordings --yes").stderr
    assert "41.0kB" in log and "CC BY 4.0" in log
    assert visible(empty.data) == mirror.projects[UBP]
    empty.ok("download things-eeg")  # only pictures are left
    assert "images/test_images/00001_cat/cat_01s.jpg" in visible(empty.data)


def test_other_folders_are_filled_and_named_in_the_next_command(empty):
    source, images = empty.root / "my disk/eeg", empty.root / "pictures"
    result = empty.json("download things-eeg --subject 1 --source", source, "--images", images)
    assert TRAIN in visible(source) and "image_metadata.npy" in visible(images) and not empty.data.exists()
    assert shlex.split(result["next"])[-4:] == ["--source", str(source), "--images", str(images)]


def test_a_cut_connection_resumes(empty, mirror):
    mirror.faults[TRAIN] = [cut_after(3 * CHUNK), cut_after(4 * CHUNK)]
    empty.ok(ONE)
    assert [start for path, start in mirror.transfers if path == TRAIN] == [0, 3 * CHUNK, 7 * CHUNK]
    assert visible(empty.data)[TRAIN] == noise(TRAIN)


@pytest.mark.parametrize("setback", [cut_after(0), instead(PAGE), instead(b""), instead(b"{}"), instead(b"", 503)])
def test_a_later_run_resumes_whatever_ended_the_first(empty, mirror, setback):
    mirror.faults[TRAIN] = [cut_after(6 * CHUNK), *[setback] * 10]
    assert TRAIN in empty.fails(ONE)
    assert TRAIN not in visible(empty.data) and partial_bytes(empty.data) == 6 * CHUNK
    mirror.faults.clear()
    assert empty.json(ONE)["downloaded_bytes"] == 4 * CHUNK
    assert mirror.transfers[-1] == (TRAIN, 6 * CHUNK)
    assert visible(empty.data)[TRAIN] == noise(TRAIN) and partial_bytes(empty.data) == 0


def test_server_errors_are_tried_again_from_where_the_file_stopped(empty, mirror):
    setbacks = [instead(PAGE, status) for status in (500, 502, 503, 504)]
    mirror.faults |= {"listing": list(setbacks), TRAIN: [cut_after(3 * CHUNK), *setbacks]}
    empty.ok(ONE)
    assert visible(empty.data)[TRAIN] == noise(TRAIN)
    assert [start for path, start in mirror.transfers if path == TRAIN] == [0] + [3 * CHUNK] * 5


@pytest.mark.parametrize(("status", "tries"), [(503, 6), (404, 1)])
def test_only_a_busy_host_is_asked_again_and_not_for_ever(empty, mirror, status, tries):
    mirror.faults["listing"] = [instead(b"", status)] * 50
    assert f"answered {status}" in empty.fails(ONE)
    assert len(mirror.addresses_seen) == tries
    assert mirror.waits == pytest.approx([1, 2, 4, 8, 16][: tries - 1], abs=0.9)


@pytest.mark.parametrize("target", ["listing", TRAIN])
@pytest.mark.parametrize("form", ["seconds", "date", "hub"])
def test_a_rate_limit_is_waited_out(empty, mirror, target, form):
    headers = {
        "seconds": {"Retry-After": 200},
        "date": {"Retry-After": formatdate(time.time() + 200, usegmt=True)},
        "hub": {"RateLimit": '"resolvers";r=0;t=200', "Retry-After": "soon"},
    }
    mirror.faults[target] = [instead(b"", 429, headers[form])]
    assert "waiting about 3 minutes" in empty.ok(ONE).stderr
    assert 190 < mirror.waits[0] <= 201 and visible(empty.data)[TRAIN] == noise(TRAIN)


@pytest.mark.parametrize(("left", "waits"), [(0, True), (7, False)])
def test_the_last_request_that_the_hub_allows_is_followed_by_a_pause(empty, mirror, left, waits):
    mirror.rate_limit = {"RateLimit": f'"resolvers";r={left};t=100'}
    empty.ok("download things-eeg --yes --only recordings --subject 1")
    empty.ok("download things-eeg --yes --only recordings --subject 2")
    assert (max(mirror.waits, default=0) > 90) == waits


def test_a_pause_of_hours_is_left_to_the_user(empty, mirror):
    mirror.faults["listing"] = [instead(b"", 429, {"Retry-After": 5 * 3600})]
    assert "answered 429 Too Many Requests and asks for a pause of about 5 hours" in empty.fails(ONE)
    assert len(mirror.addresses_seen) == 1 and not mirror.waits


def test_a_known_revision_is_the_one_listed_and_fetched(empty, mirror):
    empty.ok(ONE)
    asked = [address for address in mirror.addresses_seen if address.startswith("/huggingface.co")]
    assert len(asked) == 3 and all("/944f0d50e37e125eb6b7b98d14a41571c9ed0ef7/" in address for address in asked)


def test_weights_are_fetched_from_a_busy_host(mirror, monkeypatch, tmp_path):
    mirror.projects["lab/net"] = files = made_up("a.bin", "b.bin")
    digest = hashlib.sha256(files["a.bin"]).hexdigest()
    template = f"{mirror.url}/huggingface.co/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    setbacks = [instead(b"", status) for status in (500, 502, 503, 504, 429)]

    mirror.faults |= {"a.bin": list(setbacks), "b.bin": setbacks * 2}
    published = partial(Published, "Net", "features", "lab/net", "1" * 40, digest=digest, checksum=sha256_of_file)
    assert published("a.bin").download().read_bytes() == files["a.bin"]
    with pytest.raises(CaiaError, match=r"answered 500 .* by hand"):
        published("b.bin").download()

    mirror.faults["a.bin"] = list(setbacks)
    weights = networks.Weights("net.pth", 1, digest, f"{mirror.url}/files.invalid/lab/net:a.bin")
    monkeypatch.setattr(networks, "WEIGHTS", {"net": weights})
    networks.download(tmp_path, "brain-diffuser")
    assert (tmp_path / "net.pth").read_bytes() == files["a.bin"]


def test_offline_mode_still_holds(empty, mirror, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "offline mode" in empty.fails(ONE) and not mirror.addresses_seen


def test_a_file_that_a_virus_scanner_holds_is_renamed_a_moment_later(empty, mirror, monkeypatch):
    refused = set()

    def second_time(rename, source, target):
        if source not in refused:
            refused.add(source)
            raise PermissionError(13, "in use by another process")
        rename(source, target)

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, partial(second_time, getattr(os, name)))
    empty.ok("download things-eeg --subject 1")
    assert {TRAIN, "images/test_images/00001_cat/cat_01s.jpg"} <= visible(empty.data).keys()


def test_a_server_that_ignores_ranges_still_gives_the_file(empty, mirror):
    mirror.faults[TRAIN] = [cut_after(3 * CHUNK), instead(lambda content: content)]
    empty.ok(ONE)
    assert visible(empty.data)[TRAIN] == noise(TRAIN)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (instead(b""), "empty or short"),
        (instead(lambda content: content[:-1]), "empty or short"),
        (instead(b'{"message": "try later"}'), "empty or short"),
        (instead(PAGE), "a web page"),
        (instead(lambda content: PAGE.ljust(len(content))), "a web page"),
        (instead(lambda content: content + b"more"), "longer than"),
        (instead(lambda content: content[::-1]), "checksum"),
        (instead(PAGE, 403), "answered 403"),
    ],
)
def test_a_bad_reply_is_never_kept(empty, mirror, fault, words):
    mirror.faults[TRAIN] = [fault]
    error = empty.fails(ONE)
    assert words in error and TRAIN in error and f"https://huggingface.co/datasets/{UBP}" in error
    assert TRAIN not in visible(empty.data)
    empty.ok(ONE)
    assert visible(empty.data)[TRAIN] == noise(TRAIN)


@pytest.mark.parametrize(
    "request_", ["things-eeg", "things-eeg --release raw", "things-eeg --release authors-17", "things-eeg1"]
)
def test_a_bad_listing_names_the_page_to_fetch_from(empty, mirror, request_):
    for fault in (instead(PAGE), instead(b""), instead(b'{"data": null}'), instead(b"[1]"), instead(b"", 404)):
        mirror.faults["listing"] = [fault]
        error = empty.fails("download", request_, "--subject 1")
        assert "Could not get the list of files" in error and "by hand from https://" in error
    assert list(empty.root.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("things-fmri", "choose from things-eeg, things-meg"),
        ("things-meg --release raw", "for things-meg, choose from authors, atm, ubp"),
        ("things-eeg --subject 7", "has no sub-07 in the ubp release of things-eeg. Its 2 subjects run from sub-01"),
        ("things-eeg --only sounds", "choose from recordings, pictures"),
        ("things-eeg --mirror nowhere", "mirror cannot be 'nowhere'"),
        ("things-meg --release atm", "by hand from https://huggingface.co/datasets/LidongYang/EEG_Image_decode"),
    ],
)
def test_bad_requests(empty, arguments, words):
    assert words in empty.fails("download", arguments)
    assert list(empty.root.iterdir()) == []


def test_a_subject_that_the_host_has_only_half_of_is_refused(empty, mirror):
    mirror.projects[UBP][TRAIN] = b""
    assert "sub-01/test.pt, where 2 files belong" in empty.fails(ONE)


def test_a_listed_path_cannot_leave_the_folder(empty, mirror):
    mirror.projects["Alljoined/Alljoined-1.6M"] = made_up("raw_eeg/sub-01/../../../../escaped")
    assert "outside the folder" in empty.fails("download alljoined --subject 1 --only recordings")
    assert list(empty.root.iterdir()) == []


def link_entry():
    entry = zipfile.ZipInfo("sub-01/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def understated(archive):
    """The directory claims one byte for the last entry."""
    size = archive.rindex(b"PK\x01\x02") + 24
    return archive[:size] + (1).to_bytes(4, "little") + archive[size + 4 :]


def damaged(archive):
    middle = archive.index(b"PK\x01\x02") - 100
    return archive[:middle] + bytes([archive[middle] ^ 1]) + archive[middle + 1 :]


GOOD = made_up("sub-01/a.npy", "sub-01/b.npy")
BAD_ARCHIVES = {
    "parent": (lambda _: zipped(GOOD | {"../../escaped": b"x"}), "outside the folder"),
    "backslash": (lambda _: zipped(GOOD | {"..\\escaped": b"x"}), "outside the folder"),
    "absolute": (lambda root: zipped(GOOD | {str(root / "escaped"): b"x"}), "outside the folder"),
    "link": (lambda _: zipped(GOOD | {link_entry(): b"../.."}), "is a link"),
    "huge": (lambda _: zipped({"sub-01/zeros": bytes(5_000_000)}), "over 100 times its size"),
    "understated": (lambda _: understated(zipped(GOOD)), "larger than it claims"),
    "damaged": (lambda _: damaged(zipped(GOOD)), "'sub-01/b.npy' cannot be read"),
    "empty": (lambda _: zipped({}), "holds no data"),
    "truncated": (lambda _: zipped(GOOD)[:-200], "not a zip archive"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_nothing_comes_out_of_a_bad_archive(empty, mirror, case):
    make, words = BAD_ARCHIVES[case]
    mirror.projects["anp5v"] = {"sub-01.zip": make(empty.root)}
    error = empty.fails(ARCHIVE)
    assert "sub-01.zip" in error and words in error
    assert visible(empty.root) == {} and not list(empty.root.rglob("*.unpacking"))


def test_a_different_file_is_never_overwritten(empty, mirror):
    mine = empty.data / TRAIN
    mine.parent.mkdir(parents=True)
    mine.write_bytes(noise("of the same size"))
    assert f"{mine} differs from the published file" in empty.fails(ONE)
    assert mirror.transfers == [] and mine.read_bytes() == noise("of the same size")
    mine.write_bytes(noise(TRAIN))
    assert [file["state"] for file in empty.json(ONE)["files"]] == ["fetched", "present"]


def test_an_archive_fills_gaps_and_overwrites_nothing(empty, mirror):
    mirror.projects["anp5v"] = {"sub-01.zip": zipped(GOOD | made_up("__MACOSX/sub-01/._a.npy"))}
    folder = empty.data / "preprocessed_data"
    mine = folder / "sub-01/b.npy"
    mine.parent.mkdir(parents=True)
    mine.write_bytes(noise("mine"))
    assert f"{mine} differs" in empty.fails(ARCHIVE)
    assert visible(folder) == {"sub-01/b.npy": noise("mine")}
    mine.unlink()
    empty.ok(ARCHIVE)
    assert visible(folder) == GOOD and len(mirror.transfers) == 1

    untouched = mine.stat().st_ino
    (folder / "sub-01/a.npy").unlink()
    empty.ok(ARCHIVE)
    assert visible(folder) == GOOD and mine.stat().st_ino == untouched
    mine.write_bytes(noise("changed since"))
    assert f"{mine} differs" in empty.fails(ARCHIVE)


def test_an_archive_fetched_by_hand_is_used_and_kept(empty, mirror):
    mirror.projects["anp5v"] = {"sub-01.zip": zipped(GOOD)}
    folder = empty.data / "preprocessed_data"
    folder.mkdir(parents=True)
    (folder / "sub-01.zip").write_bytes(mirror.projects["anp5v"]["sub-01.zip"])
    empty.ok(ARCHIVE)
    assert mirror.transfers == [] and visible(folder) == GOOD | mirror.projects["anp5v"]


def test_a_full_disk_is_noticed_first(empty, mirror, monkeypatch):
    mirror.projects["anp5v"] = {"sub-01.zip": zipped(GOOD)}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30_000))
    assert "has 30.0kB free" in empty.fails(ARCHIVE)  # the archive fits, but not beside its content
    assert mirror.transfers == []
    empty.ok(ONE)


def test_simulated_data_and_a_running_download_are_left_alone(empty, mirror):
    empty.data.mkdir(parents=True)
    with FileLock(empty.data / ".download.lock"):
        assert "Another download is filling" in empty.fails(ONE)
    (empty.data / "SIMULATED.json").write_text("{}")
    assert "holds simulated data" in empty.fails(ONE)
    assert mirror.transfers == []


def test_a_mirror_never_sees_the_hugging_face_token(empty, mirror, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    empty.ok(ONE)
    assert mirror.headers_seen and not any("Authorization" in headers for headers in mirror.headers_seen)


def test_the_things_pictures_need_the_password_and_are_shared(empty, mirror, things, monkeypatch):
    data, command = empty.root / "data", "download things-meg --subject sub-BIGMEG1"
    error = empty.fails(command)
    assert "https://osf.io/jum2f/files/52wrx" in error and "CAIA_THINGS_PASSWORD" in error
    assert mirror.transfers == []

    monkeypatch.setenv("CAIA_THINGS_PASSWORD", "a guess")
    error = empty.fails(command)
    assert "password does not open images_THINGS.zip" in error and "a guess" not in error
    assert visible(data / "things-meg") == things.meg and not (data / "things-images/object_images").exists()

    mirror.transfers.clear()
    monkeypatch.setenv("CAIA_THINGS_PASSWORD", PASSWORD)
    assert PASSWORD not in empty.ok(command, "--json").output
    assert mirror.transfers == [] and visible(data / "things-images") == things.pictures
    assert not any(PASSWORD.encode() in content for content in files_in(empty.root).values())

    monkeypatch.delenv("CAIA_THINGS_PASSWORD")
    assert empty.json("download things-eeg1 --subject 1")["next"] == "caia preprocess things-eeg1 --subject 01"
    assert visible(data / "things-eeg1") == things.eeg
    assert {path for path, _ in mirror.transfers} == set(things.eeg)


@pytest.mark.parametrize(
    ("dataset", "layout", "project", "pictures"),
    [("things-meg", "authors", "ds004212", "THINGS/Images"), ("things-eeg1", "seconds", "ds003825", "stimuli")],
)
def test_the_command_that_preprocess_prints_gets_what_it_needs(
    empty, mirror, things, simulated, monkeypatch, dataset, layout, project, pictures
):
    folder = simulated(layout, dataset)
    mirror.projects[project] = files_in(folder)
    mirror.projects["jum2f"] = {"images_THINGS.zip": zipped(files_in(folder / pictures, folder))}
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 1 << 20)
    monkeypatch.setenv("CAIA_THINGS_PASSWORD", PASSWORD)
    preprocess = f"preprocess {dataset} --subject 1 --source elsewhere"
    printed = empty.fails(preprocess).partition("or run: caia ")[2]
    empty.ok(*map(Path, shlex.split(printed)))
    assert empty.json(preprocess)["artifacts"][0]["images"] == {"train": 24, "test": 6}


def test_a_terminal_is_asked_for_consent_and_for_a_hidden_password(empty, mirror, things):
    termios = pytest.importorskip("termios")
    del mirror.projects["jum2f"]["01_image-level/image-paths.csv"]  # the index is optional
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "caia_cli", "download", "things-eeg1"]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    screen = b""
    process = subprocess.Popen(command, cwd=empty.root, start_new_session=True, **streams)

    def answer(is_asked, text):
        nonlocal screen
        for _ in range(3000):
            if is_asked():
                return os.write(keyboard, text.encode())
            if select.select([keyboard], [], [], 0.02)[0]:
                screen += os.read(keyboard, 4096)
        process.kill()
        pytest.fail(screen.decode())

    answer(lambda: b"[y/N]" in screen, "y\n")
    answer(lambda: b"Password" in screen and not termios.tcgetattr(terminal)[3] & termios.ECHO, f"{PASSWORD}\n")
    answer(lambda: b"next: caia preprocess" in screen, "")
    process.wait()
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 0 and PASSWORD.encode() not in screen
    assert screen.index(b"CC0") < screen.index(b"Download every subject")
    assert set(visible(empty.root / "data/things-images")) == {name for name in things.pictures if "object" in name}


def test_undocumented_folders_are_found_in_the_listing(empty, mirror):
    atm = made_up("some/where/sub-02/preprocessed_meg_training.pkl", "some/where/sub-02/preprocessed_meg_zs_test.pkl")
    mirror.projects["LidongYang/EEG_Image_decode"] = atm | made_up("some/where/sub-02/other.pkl")
    table = made_up("sourcedata/sample_attributes_P1.csv")
    mirror.projects["ds004212"] = table | made_up("sourcedata/sample_attributes_P2.csv")
    empty.ok("download things-meg --release ATM --subject 2 --only recordings --source atm")
    assert visible(empty.root / "atm") == atm | table

    pictures = made_up("Image_set/test_images/00010_cat/cat_22s.jpg", "Image_set/train_images/00001_dog/dog_01b.jpg")
    ubp = made_up("Preprocessed_data/sub-01/train.pt", "Preprocessed_data/sub-01/test.pt") | pictures
    mirror.projects["Haitao999/things-meg"] = ubp | made_up("Image_set_Resize/test_images/00010_cat/cat_22s.jpg")
    empty.ok("download things-meg --release ubp --subject 1 --source loose")
    mirror.projects["Haitao999/things-meg"]["Image_set.zip"] = zipped(pictures)
    mirror.transfers.clear()
    empty.ok("download things-meg --release ubp --subject 1 --source packed")
    assert visible(empty.root / "loose") == visible(empty.root / "packed") == ubp
    assert len(mirror.transfers) == 3


def test_alljoined(empty, mirror):
    raw = made_up(
        "raw_eeg/sub-01/session_01/block_01/Subject 1, Block 1.edf", "preprocessed_eeg/sub-01/stim_order.parquet"
    )
    others = made_up("preprocessed_eeg/sub-01/preprocessed_eeg_test_flat.npy", "raw_eeg/sub-02/a.edf")
    mirror.projects["Alljoined/Alljoined-1.6M"] = raw | others | {"stimuli.zip": zipped({"images/00000.jpg": b"cat"})}
    assert "non-commercial" in empty.ok("download alljoined --subject 1").stderr
    assert visible(empty.root / "data/alljoined") == raw | {"stimuli/images/00000.jpg": b"cat"}
    files = empty.json("download alljoined --subject 1 --release preprocessed")["files"]
    assert [file["name"] for file in files if file["state"] == "fetched"] == [next(iter(others))]
