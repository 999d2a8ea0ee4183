import os
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from stages.datasets.pickles import read_dictionary
from stages.errors import CaiaError


def with_numpy_1(content, path):
    """As the authors' 17-channel files: protocol 3, and NumPy's old module names."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|O", "fortran_order": False, "shape": ()})
        file.write(pickle.dumps(np.array(content), protocol=3).replace(b"numpy._core", b"numpy.core"))


WRITERS = {
    "np.save": lambda content, path: np.save(path, content),
    "numpy 1": with_numpy_1,
    "pickle": lambda content, path: path.write_bytes(pickle.dumps(content, protocol=4)),
    "torch": lambda content, path: torch.save(content, path, pickle_protocol=5),
    "torch default": lambda content, path: torch.save(content, path),
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@every_writer
@given(
    values=npst.arrays(st.sampled_from(["<f8", ">f4", "<f2", "<i8", "<U7"]), npst.array_shapes(max_dims=4)),
    large=st.booleans(),
    arrange=st.sampled_from([np.asarray, np.asfortranarray, np.flipud, lambda a: np.moveaxis(a, 0, -1)]),
)
def test_arrays_come_back_as_written(tmp_path_factory, write, values, large, arrange):
    values = arrange(np.stack([values] * (1 + large * 70_000 // values.nbytes)))
    path = tmp_path_factory.getbasetemp() / "array.npy"
    write({"data": values, "names": ["Oz", np.str_("Pz")], "rate": np.float64(250), "none": None}, path)
    content = read_dictionary(path)
    np.testing.assert_array_equal(content["data"][...], values)
    np.testing.assert_array_equal(content["data"][-1], values[-1])
    assert (content["names"], content["rate"], content["none"]) == (["Oz", "Pz"], 250, None)


@every_writer
def test_a_file_that_asks_to_run_code_is_refused_and_nothing_runs(tmp_path, write):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write({"eeg": MakesAFolder()}, tmp_path / "file.npy")
    with pytest.raises(CaiaError, match=r"mkdir.*Nothing was run"):
        read_dictionary(tmp_path / "file.npy")
    assert not (tmp_path / "ran").exists()


@every_writer
@given(share=st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, write, share):
    path = tmp_path_factory.getbasetemp() / "cut.npy"
    write({"names": ["Oz"], "data": np.ones(9000)}, path)
    path.write_bytes(path.read_bytes()[: int(share**4 * path.stat().st_size)])
    with pytest.raises(CaiaError, match=r"cut\.npy"):
        read_dictionary(path)


@given(position=st.integers(0, 400), value=st.integers(0, 255))
def test_a_changed_byte_gives_a_dictionary_or_a_clear_error(tmp_path_factory, position, value):
    path = tmp_path_factory.getbasetemp() / "changed.npy"
    np.save(path, {"names": ["Oz"], "data": np.ones(3)})
    content = bytearray(path.read_bytes())
    content[position % len(content)] = value
    path.write_bytes(content)
    try:
        assert isinstance(read_dictionary(path), dict)
    except CaiaError as error:
        assert "changed.npy" in str(error)


def test_a_shape_larger_than_its_data_is_refused(tmp_path):
    stored = pickle.dumps({"data": np.zeros((77, 2))}, protocol=4)
    (tmp_path / "file.npy").write_bytes(stored.replace(b"KMK\x02", b"KNK\x02"))
    with pytest.raises(CaiaError, match=r"do not fill its shape \(78, 2\)"):
        read_dictionary(tmp_path / "file.npy")
