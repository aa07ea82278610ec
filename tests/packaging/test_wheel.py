"""The one wheel, built from the source archive as a release would be."""

import os
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import Distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def build(target: str, source: Path, output: Path) -> Path:
    command = [sys.executable, "-m", "hatchling", "build", f"--target={target}", f"--directory={output}"]
    subprocess.run(command, cwd=source, check=True)
    (artifact,) = output.iterdir()
    return artifact


def files_under(folder: Path) -> set[str]:
    return {
        str(Path(parent, name).relative_to(folder.parent))
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if "__pycache__" not in parent and not name.startswith(".")
    }


@pytest.fixture(scope="module", params=["checkout", "source archive"])
def installed(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder, source = tmp_path_factory.mktemp("wheel"), ROOT
    if request.param == "source archive":
        with tarfile.open(build("sdist", ROOT, folder / "sdist")) as archive:
            archive.extractall(folder / "source", filter="data")
        (source,) = (folder / "source").iterdir()
    with zipfile.ZipFile(build("wheel", source, folder / "wheel")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_it_holds_every_package_with_its_data(installed: Path) -> None:
    packages = [ROOT / "src/headrace", *ROOT.glob("services/*/headrace_*")]
    for package in packages:
        assert files_under(installed / package.name) == files_under(package)
    assert list(installed.glob("headrace/schemas/*.avsc"))
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {
        package.name for package in packages
    }


def test_its_entry_points_are_in_it(installed: Path) -> None:
    (metadata,) = installed.glob("*.dist-info")
    for entry in Distribution.at(metadata).entry_points:
        module = installed.joinpath(*entry.module.split("."))
        assert module.with_suffix(".py").exists() or (module / "__init__.py").exists(), entry


def test_it_finds_its_data_outside_the_checkout(installed: Path) -> None:
    program = (
        "import headrace, headrace.events.codec; from headrace.broker.jars import pinned_jars;"
        "assert pinned_jars(); print(headrace.__file__)"
    )
    output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=installed, text=True)
    assert Path(output.strip()).is_relative_to(installed)
