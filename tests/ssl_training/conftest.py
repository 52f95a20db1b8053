import shutil

import pytest

from slabwatch.site.config import load_site
from slabwatch.store.database import Store
from ssl_training.data.corpus import Corpus
from ssl_training.promotion import nightly_job
from tests.support.simulated_weeks import day, part, replayed
from tests.support.training_site import KNOWN, TRAINING, TRAINING_DAYS, configure, scans


@pytest.fixture(autouse=True)
def niced(monkeypatch):
    """The commands run in this process, whose priority could not be raised again."""
    increments = []
    monkeypatch.setattr("os.nice", increments.append)
    return increments


@pytest.fixture(scope="session")
def untrained_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    KNOWN.line.write_ledger(folder / "ledger.csv")
    assert replayed(load_site(configure(folder)), part(scans(), end=day(TRAINING_DAYS))) == []
    return folder


@pytest.fixture(scope="session")
def trained_folder(untrained_folder, tmp_path_factory):
    site = load_site(
        shutil.copytree(untrained_folder, tmp_path_factory.mktemp("trained") / "site") / "site.yaml"
    )
    with Store(site.state_dir) as store:
        assert nightly_job.train(site, store, lambda share: None).reason is None
    return site.state_dir.parent


@pytest.fixture
def untrained(untrained_folder, tmp_path):
    """The configuration of a site with six days of scans and eight listed defects."""
    return configure(shutil.copytree(untrained_folder, tmp_path / "untrained"))


@pytest.fixture
def trained(trained_folder, tmp_path):
    """The same, with a live model."""
    return configure(shutil.copytree(trained_folder, tmp_path / "trained"))


@pytest.fixture(scope="session")
def labels(untrained_folder):
    site = load_site(untrained_folder / "site.yaml")
    with Store(site.state_dir) as store:
        return Corpus(site, store).labels("bands", TRAINING["interval"])
