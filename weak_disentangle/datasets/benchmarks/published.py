"""Where each benchmark's files are: on this machine, or else at their publisher."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from weak_disentangle import files
from weak_disentangle.datasets import arrays, tfds
from weak_disentangle.datasets.benchmarks import readers
from weak_disentangle.datasets.benchmarks.download import Remote, download
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.source import Request, Source, decode
from weak_disentangle.errors import UserError


@dataclasses.dataclass(frozen=True)
class Published:
    """A set of files that can be downloaded, and the names it may already go by."""

    name: str
    remotes: tuple[Remote, ...]
    other_names: tuple[str, ...] = ()  # Patterns, which are preferred to the remotes' names.
    folders: tuple[str, ...] = ()  # Where else in data_dir to look, as other libraries lay it out.

    def find(self, data_dir: Path | None) -> list[Path]:
        """The files, or a TFDS folder, if all are here. They may be a subset of the data."""
        for root in filter(None, [data_dir, download_dir(None)]):
            for folder in (root, *(root / name for name in (self.name, *self.folders))):
                if found := self._find_in(folder):
                    return found
            if self.name in tfds.BENCHMARKS and (version := tfds.find(root, self.name)):
                return [version]
        return []

    def fetch(self, data_dir: Path | None) -> list[Path]:
        return self.find(data_dir) or download(self.remotes, download_dir(data_dir))

    def load(self, request: Request) -> Dataset:
        paths = self.fetch(request.data_dir)
        dataset = tfds.load(paths[0], request) if paths[0].is_dir() else load_files(paths, request)
        if not self.name.startswith(dataset.name):
            raise UserError(
                f"{paths[0]} is not laid out as {self.name} is. Replace it with "
                f"{self.remotes[0].url}, or give its path as the data."
            )
        return dataclasses.replace(dataset, name=self.name)

    def _find_in(self, folder: Path) -> list[Path]:
        if len(self.remotes) > 1:  # Half of a download must not pass for the whole.
            unzipped = [(r.name.removesuffix(".gz"), r.name) for r in self.remotes]
            found = [[folder / n for n in names if (folder / n).is_file()] for names in unzipped]
            return [paths[0] for paths in found] if all(found) else []
        for pattern in (*self.other_names, self.remotes[0].name):
            if paths := sorted(folder.glob(pattern)):
                return paths
        return []


def download_dir(data_dir: Path | None) -> Path:
    return data_dir or files.cache_dir() / "downloads"


def files_at(path: Path) -> list[Path]:
    """The Cars3D or SmallNORB files that a file or folder stands for, if it does."""
    if path.is_file():
        if path.match("smallnorb-*.mat*"):
            stem = path.name.rpartition("-")[0]
            return readers.norb_files([path.with_name(f"{stem}-dat.mat")])
        return [path] if path.name.endswith((".mat", ".tar.gz", ".tgz")) else []
    for folder in (path, path / "cars", path / "data" / "cars"):
        if cars := sorted(folder.glob(readers.CAR_FILES)):
            return cars
    return readers.norb_files(list(path.glob(readers.NORB_FILES)))


def load_files(paths: Sequence[Path], request: Request) -> Dataset:
    encoding = request.encoding if request.rules > 2 else "utf-8"  # Of labels stored as bytes.

    def read() -> Source:
        if paths[0].match(readers.NORB_FILES):
            return readers.read_smallnorb(readers.norb_files(paths[::3]))
        if paths[0].name.endswith((".mat", ".tar.gz", ".tgz")):
            return readers.read_cars3d(paths)
        return arrays.read_array_file(paths[0], encoding=encoding)

    return decode(paths, read, request, [encoding] if encoding not in (None, "utf-8") else None)


def _norb(split: str, *checksums: str) -> tuple[Remote, ...]:
    stem = f"https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/smallnorb-{split}"
    parts = zip(("dat", "cat", "info"), checksums, strict=True)
    return tuple(Remote(f"{stem}-{part}.mat.gz", f"sha256:{digest}") for part, digest in parts)


def mpi3d(name: str, variant: str, *other_names: str) -> Published:
    # The files have been uploaded again since checksums were last published.
    url = f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/mpi3d_{variant}.npz"
    return Published(name, (Remote(url),), other_names, ("mpi3d", f"mpi3d_{variant}"))


_SPRITES = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"
SHAPES3D = Published(
    "shapes3d",
    (
        Remote(
            "https://storage.googleapis.com/3d-shapes/3dshapes.h5",
            "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
        ),
    ),
    folders=("3dshapes",),
)
DSPRITES = Published(
    "dsprites",
    (
        Remote(
            f"https://github.com/deepmind/dsprites-dataset/raw/master/{_SPRITES}.hdf5",
            "sha256:729fa22e884c9c500e1f17415d580746b4c5894fbbb780a1319bbcfa39a745bb",
        ),
    ),
    (f"{_SPRITES}.npz",),
    ("dsprites-dataset",),
)
PAINTING = Published(
    "scream",
    (Remote("https://upload.wikimedia.org/wikipedia/commons/f/f4/The_Scream.jpg"),),
    ("scream.jpg", "the_scream.jpg"),
)
SMALLNORB = Published(
    "smallnorb",
    _norb(
        "5x46789x9x18x6x2x96x96-training",
        "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
        "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
        "de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32",
    )
    + _norb(
        "5x01235x9x18x6x2x96x96-testing",
        "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
        "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
        "16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2",
    ),
    folders=("small_norb",),
)
CARS3D = Published(
    "cars3d",
    (
        Remote(
            "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz",
            "md5:4e866a7919c1beedf53964e6f7a23686",
        ),
    ),
    (readers.CAR_FILES,),
    ("cars", "data/cars"),
)
MPI3D_TOY = mpi3d("mpi3d", "toy", "sim_toy_64x_ordered_without_heldout_factors.npz")
MPI3D_REALISTIC = mpi3d("mpi3d_realistic", "realistic")
MPI3D_REAL = mpi3d("mpi3d_real", "real")
