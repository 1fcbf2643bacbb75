"""A folder of discs whose size and colour are known, and a judge who knows them."""

import csv
import time

import numpy as np
from PIL import Image, ImageDraw

COLOURS = ("#d55e00", "#0072b2", "#009e73")


def write(folder, names):
    """Image i has a size that grows with i, and the colour i % 3."""
    rng = np.random.default_rng(0)
    for i, name in enumerate(names):
        image = Image.new("RGB", (48, 48), "white")
        centre = 24 + rng.uniform(-1, 1, 2)
        ImageDraw.Draw(image).circle(tuple(centre), 5 + 17 * i / len(names), COLOURS[i % 3])
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
    return folder


def numbered(folder, count):
    return write(folder, [f"{i}.png" for i in range(count)])


def numbers(question):
    """Of the two images of a question on the owner's link."""
    return int(question["left"]["id"]), int(question["right"]["id"])


def truth(question):
    """The right answer about two `numbered` images."""
    left, right = numbers(question)
    if question["kind"] == "share":
        return "same" if left % 3 == right % 3 else "different"
    return "left" if left > right else "right"


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
