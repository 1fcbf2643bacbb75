import csv

import pytest

from weak_disentangle.judgements.importing.convert import import_table


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Holds img/0.png to img/9.png. The importer opens none of them, so they are empty."""
    root = tmp_path_factory.mktemp("importing")
    (root / "img").mkdir()
    for i in range(10):
        (root / "img" / f"{i}.png").touch()
    return root


@pytest.fixture(scope="session")
def convert(folder):
    """Imports a table's text, and gives the rows written, header first, and the account of it."""

    def run(text, name="table.csv", images=folder / "img", **options):
        if text is not None:
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        done = import_table(folder / name, images, folder / "out.csv", overwrite=True, **options)
        with open(done.out, encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file)), done

    return run
