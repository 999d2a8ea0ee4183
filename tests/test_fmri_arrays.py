import io
import sys
import zipfile

import h5py
import numpy as np
import pytest
from helpers import SHARED, array, manifest, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import loadmat, savemat

from stages.reconstruct.prepare.artifact import as_prepared
from stages.reconstruct.prepare.columns import choose_columns
from stages.workspace.store import Workspace

RANDOM = np.random.default_rng(0)
RESPONSES = RANDOM.normal(size=(24, 7)).astype(np.float32)
COLOUR = RANDOM.integers(0, 256, (24, 6, 6, 3), np.uint8)
GREY = COLOUR[..., 0]
PREPARE = "reconstruct prepare --source"


def split(responses=RESPONSES, pictures=COLOUR, keys="train_fmri test_fmri train_images test_images"):
    return dict(zip(keys.split(), [responses[:20], responses[20:], pictures[:20], pictures[20:]], strict=True))


def save_matlab_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values.T, compression="gzip")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save(project, kind, arrays):
    path = project.root / f"study.{kind.removesuffix('73')}"
    if kind == "npz":
        np.savez_compressed(path, **arrays)
    elif kind == "npy":
        (path := project.root / "study").mkdir()
        for name, values in arrays.items():
            np.save(path / name, values)
    else:
        (savemat if kind == "mat" else save_matlab_73)(path, arrays)
    return path


def prepared(project, arrays, options="", kind="npz"):
    return project.made(PREPARE, save(project, kind, arrays), options)


def both(made, name):
    return np.concatenate([array(made, f"{split}_{name}") for split in ("train", "test")])


def by_columns(pictures):
    return np.array([picture.ravel(order="F") for picture in pictures])


def rows_last(arrays):
    return {name: np.moveaxis(values, 0, -1) for name, values in arrays.items()}


@pytest.mark.parametrize(
    ("kind", "arrays", "options", "expected"),
    [
        ("npz", split(), "", COLOUR),
        ("npy", split(np.asfortranarray(RESPONSES).astype(">f8"), COLOUR / 255), "", COLOUR),
        ("npz", split(pictures=np.moveaxis(COLOUR, -1, 1).astype(float)), "", COLOUR),
        (
            "npz",
            split(pictures=np.dstack([COLOUR.reshape(24, 36, 3), np.full((24, 36), 255)]).reshape(24, 6, 6, 4)),
            "",
            COLOUR,
        ),
        ("npz", split(pictures=COLOUR.reshape(24, -1)), "", COLOUR),
        ("npz", split(pictures=np.moveaxis(COLOUR, -1, 1).reshape(24, -1)), "--order planes", COLOUR),
        ("npz", split(pictures=GREY, keys="X_train X_test Y_train Y_test"), "", GREY),
        ("npz", split(pictures=GREY[:, :4].reshape(24, -1)), "--picture-shape 4x6", GREY[:, :4]),
        ("npz", split(pictures=GREY > 99), "", 255 * (GREY > 99)),
        (
            "npz",
            split(pictures=by_columns(GREY), keys="a b c d"),
            "--response-keys a b --picture-keys c d --order F",
            GREY,
        ),
        ("mat", split(pictures=by_columns(GREY), keys="fmriTrn fmriTest stimTrn stimTest"), "", GREY),
        ("mat", rows_last(split()), "", COLOUR),
        ("mat73", split(pictures=by_columns(COLOUR) / 255), "", COLOUR),
        ("mat73", rows_last(split()), "", COLOUR),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_every_way_of_saving_gives_the_same_rows(empty, monkeypatch, kind, arrays, options, expected, streamed):
    if streamed:
        monkeypatch.setattr("stages.datasets.fmri.pixels.HARMLESS", 0)
    made = prepared(empty, arrays | {"labels": np.arange(24)[:, None]}, options, kind)
    np.testing.assert_array_equal(both(made, "responses"), RESPONSES)
    np.testing.assert_array_equal(both(made, "small"), expected if expected.ndim == 4 else np.stack([expected] * 3, -1))
    assert manifest(made)["info"]["cautions"] == []


@pytest.mark.parametrize(("train", "test"), [(18, 6), (17, 7), (6, 4), (7, 4), (20, 1)])
def test_matlab_counts_that_equal_another_axis_turn_nothing(empty, train, test):
    rows = {"train": slice(train), "test": slice(train, train + test)}
    whole = {"fmri": RESPONSES, "images": GREY}
    arrays = rows_last({f"{name}_{kind}": whole[kind][rows[name]] for name in rows for kind in whole})
    made = prepared(empty, {name: each.squeeze() for name, each in arrays.items()}, kind="mat")
    np.testing.assert_array_equal(both(made, "responses"), RESPONSES[: train + test])
    np.testing.assert_array_equal(both(made, "small")[..., 0], GREY[: train + test])


@pytest.mark.parametrize(("kind", "row"), [("npz", slice(20, 21)), ("npy", 20)])
def test_one_test_row_is_a_test_set(empty, kind, row):
    flat = GREY.reshape(24, -1)
    arrays = split(pictures=flat) | {
        "test_fmri": RESPONSES[row],
        "test_images": flat[row],
        "stim_onsets": np.arange(20),
    }
    made = prepared(empty, arrays, kind=kind)
    np.testing.assert_array_equal(array(made, "test_responses"), RESPONSES[20:21])
    np.testing.assert_array_equal(both(made, "small")[..., 0], GREY[:21])


def test_a_training_set_is_split_again_only_on_request(empty):
    source = save(empty, "npz", {"train_fmri": RESPONSES, "train_images": COLOUR})
    assert "give --response-keys train_fmri" in empty.fails(PREPARE, source)
    assert manifest(empty.made(PREPARE, source, "--response-keys train_fmri"))["info"]["split"] == "held out"


def test_deleted_pictures_fall_back_to_the_last_choice(empty):
    for name, values in {"fmri": RESPONSES, "a": COLOUR, "b": 255 - COLOUR}.items():
        np.save(empty.root / name, values)
    made = [empty.made(PREPARE, f"fmri.npy --images {name}.npy") for name in "aba"]
    (empty.root / "a.npy").unlink()
    assert manifest(empty.made("reconstruct encode"))["inputs"]["prepared"] == made[0].name != made[1].name


def test_large_pictures_are_stored_in_three_sizes(empty):
    pictures = np.kron(COLOUR, np.ones((1, 100, 50, 1), np.uint8))
    made = prepared(empty, split(pictures=pictures))
    assert [array(made, name).shape[1:3] for name in ("train_medium", "test_full")] == [(224, 112), (512, 256)]
    expected = Image.fromarray(pictures[-1]).resize((64, 64), Image.Resampling.BILINEAR)
    np.testing.assert_array_equal(array(made, "test_small")[-1], expected)


def test_a_folder_of_pictures_is_read_in_the_order_of_its_numbers(empty):
    (empty.root / "shown").mkdir()
    np.save(empty.root / "shown/mine.npy", RESPONSES)
    for number, picture in enumerate(COLOUR):
        Image.fromarray(picture).save(empty.root / f"shown/{number}.png")
    made = empty.made(PREPARE, "shown/mine.npy --images shown --subject 7")
    rows = [int(image[6:-4]) for image in both(made, "image")]
    assert sorted(rows) == list(range(24)) and manifest(made)["label"] == "sub-07"
    np.testing.assert_array_equal(both(made, "responses"), RESPONSES[rows])
    np.testing.assert_array_equal(both(made, "small"), COLOUR[rows])


def test_a_single_set_holds_out_whole_pictures(empty):
    arrays = {"bold": RESPONSES, "stimuli": COLOUR[np.arange(24) % 8]}
    tests = []
    for seed in (0, 1, 0):
        made = prepared(empty, arrays, f"--test-share 0.25 --split-seed {seed}")
        assert len(array(made, "test_image")) == 6
        assert not set(array(made, "test_picture")) & set(array(made, "train_picture"))
        tests.append(array(made, "test_image").tolist())
    assert tests[0] == tests[2] != tests[1]


def test_what_training_shares_with_the_test_is_dropped(empty):
    arrays = split(RESPONSES[[*range(23), 7]], COLOUR[[*range(21), 0, 0, 5]])
    arrays["test_images"] = arrays["test_images"] / 255
    assert "were dropped: 3" in empty.ok(PREPARE, save(empty, "npz", arrays)).stderr
    made = prepared(empty, arrays, "--unseen")
    assert manifest(made)["info"]["test_pictures_in_train"] == 0
    np.testing.assert_array_equal(array(made, "train_responses"), np.delete(RESPONSES[:20], [0, 5, 7], 0))
    assert "3 of 4 test rows show a picture" in empty.ok(PREPARE, "study.npz --no-unseen").stderr


def test_gaps_and_constants_are_judged_on_training_rows(empty):
    responses = RESPONSES.copy()
    responses[:20, 0], responses[:20, 1], responses[20:, 2], responses[3, 4], responses[7] = (
        np.nan,
        2,
        np.inf,
        np.nan,
        np.nan,
    )
    made = prepared(empty, split(responses))
    expected = np.delete(responses, 7, 0)[:, 2:]
    expected[19:, 0], expected[3, 2] = expected[:19, 0].mean(), np.nanmean(expected[:19, 2])
    np.testing.assert_allclose(both(made, "responses"), expected, atol=1e-6)
    np.testing.assert_array_equal(both(made, "small"), np.delete(COLOUR, 7, 0))
    info = manifest(made)["info"]
    assert [info[name] for name in ("missing_features", "constant_features", "filled_values")] == [1, 1, 5]
    again = as_prepared(Workspace(empty.workspace).open(made), responses[20:].astype(float))
    np.testing.assert_array_equal(again, array(made, "test_responses"))


@given(st.integers(0, 2**32 - 1), st.floats(0, 0.3))
def test_kept_columns_are_finite_vary_and_keep_their_values(seed, share):
    random = np.random.default_rng(seed)
    train = random.integers(0, random.integers(1, 4, 9), (30, 9)).astype(np.float32)
    train[random.random(train.shape) < share] = np.nan
    train[:, 0] = np.arange(30)
    columns, dropped = choose_columns(train, 0.5)
    rows, given_rows = columns.applied(train), train[:, columns.kept]
    assert np.isfinite(rows).all() and rows.std(0).all() and len(columns.kept) + sum(dropped.values()) == 9
    np.testing.assert_array_equal(rows[np.isfinite(given_rows)], given_rows[np.isfinite(given_rows)] / 2)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"train_fmri": RESPONSES[:19]}, "", "has 19 rows, but 'train_images'"),
        ({"train_fmri": RESPONSES[:20].T}, "", "may need transposing"),
        ({"test_fmri": RESPONSES[20:, :5]}, "", "7 columns, but the test responses have 5"),
        ({"test_images": COLOUR[20:, :5]}, "", "test pictures have 5 x 6"),
        ({"train_fmri": np.ones((20, 7))}, "", "7 never change"),
        ({"train_fmri": np.full((20, 7), np.nan)}, "", "leaves 0 training"),
        ({"train_images": COLOUR[:20] / 127.5 - 1}, "", "Scale all pictures"),
        ({"train_images": (COLOUR[:20] / 255 - 0.45) / 0.22}, "", "nearly black"),
        ({"train_images": COLOUR[:20] // 15}, "", "0 to 17, which would come out nearly black"),
        ({"train_images": COLOUR[:20] / 640 - 0.2}, "", "nearly black"),
        ({"test_images": np.full((4, 6, 6), np.nan)}, "", "from nan to nan"),
        ({"train_images": np.ones((20, 35))}, "", "--picture-shape"),
        ({"train_images": np.ones((20, 5, 6, 7))}, "", "must be grey, RGB"),
        ({"train_betas": RESPONSES[:20]}, "", "Name them with --response-keys"),
        ({}, "--response-keys train_fmr test_fmri", "Did you mean 'train_fmri'"),
        ({}, "--scans 3", "--scans is for nsd"),
    ],
)
def test_bad_arrays_get_one_clear_error(empty, changes, options, message):
    assert message in empty.fails(PREPARE, save(empty, "npz", split() | changes), options)


@pytest.mark.parametrize("kind", ["npz", "mat", "mat73", "npy"])
def test_a_truncated_file_is_named(empty, kind):
    source = save(empty, kind, split())
    path = source / "train_images.npy" if kind == "npy" else source
    path.write_bytes(path.read_bytes()[:-200])
    assert path.name in empty.fails(PREPARE, source)


def test_objects_are_never_unpickled(empty):
    np.save(empty.root / "both.npy", split())
    assert "objects, structs and cells are not read" in empty.fails(PREPARE, "both.npy")


def test_absurd_sizes_are_refused_from_their_headers(empty):
    path = save(empty, "npz", {"fmri": RESPONSES})
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"shape": (24, 4000, 4000, 3), "fortran_order": False, "descr": "<f8"}
    )
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("images.npy", header.getvalue())
    assert "unpacks to 9.2 GB" in empty.fails(PREPARE, path)
    with h5py.File(empty.root / "empty.h5", "w") as file:
        file["images"] = COLOUR
        file.create_dataset("fmri", (24, 10**9), "f4", chunks=True)
    assert "1,000,000,000 values in all" in empty.fails(PREPARE, "empty.h5")


def test_only_hdf5_needs_the_extra(empty, monkeypatch):
    newer = save(empty, "mat73", split()).rename(empty.root / "newer.mat")
    for module in ("h5py", "nibabel", "isal.igzip"):
        monkeypatch.setitem(sys.modules, module, None)
    assert 'needs h5py. Install it with: pip install ".[reconstruct]"' in empty.fails(PREPARE, newer)
    assert manifest(prepared(empty, split(), kind="mat"))["info"]["n_train"] == 20


@needs_shared
@pytest.mark.parametrize(("name", "white", "seen"), [("digit69", 255, 0), ("miyawaki_structured", 1, 51)])
def test_real_files_need_no_options(empty, name, white, seen):
    path = SHARED / f"fmri/{name}_28x28.mat"
    made, stored = empty.made(PREPARE, path), loadmat(path)
    upright = stored["stimTest"].reshape(-1, 28, 28).transpose(0, 2, 1) * (255 / white)
    np.testing.assert_allclose(array(made, "test_full")[..., 1], upright, atol=0.501)
    new = (stored["stimTrn"][:, None] != stored["stimTest"]).any(2).all(1)
    np.testing.assert_array_equal(array(made, "train_responses"), stored["fmriTrn"][new].astype(np.float32))
    assert manifest(made)["info"]["copies_left_out"] == seen
