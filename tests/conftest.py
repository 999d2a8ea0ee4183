import os
import shutil

import pytest
from helpers import TINY, Project
from hypothesis import settings

# Two test processes run at once, and threads that outnumber the cores wait on each other.
os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 2) // 2)))

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no process is left alone with one at the end."""
    slowest = ("test_science.py", "test_methods.py", "test_docs.py", "test_pixels.py")
    items.sort(key=lambda item: item.path.name not in slowest)


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    monkeypatch.delenv("CAIA_WORKSPACE", raising=False)


@pytest.fixture
def empty(tmp_path):
    yield Project(tmp_path / "my étude")
    shutil.rmtree(tmp_path)  # recordings are large


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The folder of one tiny data set in any layout. Tests must not change it."""
    root = tmp_path_factory.mktemp("layouts")

    def in_layout(layout, dataset="things-eeg"):
        folder, subjects = root / f"{dataset}-{layout}", 3 if layout == "nice" else 1
        Project(root).ok("simulate", dataset, folder, "--layout", layout, "--subjects", subjects, TINY)
        return folder

    yield in_layout
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def _trained_once(simulated, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).with_data(simulated("nice"))
    project.ok("preprocess things-eeg")
    project.ok("saliency --backend fine-grained")
    project.ok("train --subject 3 --epochs 2")
    project.ok("eval --topk 1 5")
    return project


@pytest.fixture
def trained(_trained_once, empty):
    """A private copy of a project on which the four main commands have run."""
    shutil.copytree(_trained_once.root, empty.root, dirs_exist_ok=True)
    return empty


@pytest.fixture(scope="session")
def exported_once(tmp_path_factory):
    """A lab's project with its exported model. Tests must not change it."""
    from travel import lab_with_model

    return lab_with_model(tmp_path_factory.mktemp("exported"))


@pytest.fixture
def exported(exported_once, empty):
    shutil.copytree(exported_once.root, empty.root, dirs_exist_ok=True)
    return empty
