"""From a key to the next pair on the screen, and the server's memory, with 10,000 images.

python benchmarks/judging_latency.py

Headless Chromium answers twice a second about made-up 640x480 JPEG files, on the same machine as
the server. The file starts with 1,000 answers about 600 images, so that a model is soon there and
then refits all the time. First each image has 7,680 features from a file. Then the backbone itself
is at work throughout.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import usage
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from weak_disentangle import files

# From the key's own time stamp until the frame after the one that draws the next pair.
TIMER = """() => {
  let pressed;
  addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  window.next = () => window.drawn = new Promise((done) => {
    const observer = new MutationObserver(() => {
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => done(performance.now() - pressed)));
    });
    observer.observe(document.querySelector("#judge-view"), { attributeFilter: ["data-question"] });
  });
}"""


def write(folder: Path, count: int, rng: np.random.Generator) -> np.ndarray:
    """Writes images/, features.npz and pairs.csv, and returns each image's size."""
    sizes, names = rng.uniform(20, 200, count), [f"{i}.jpg" for i in range(count)]
    ground = Image.fromarray(rng.integers(90, 170, (120, 160, 3), np.uint8)).resize((640, 480))
    (folder / "images").mkdir(parents=True)
    for name, size in zip(names, sizes, strict=True):
        image = ground.copy()
        ImageDraw.Draw(image).circle(tuple(rng.uniform(200, 300, 2)), size, "orange")
        image.save(folder / "images" / name)
    hidden = np.column_stack([sizes / 50, rng.normal(size=(count, 999))]).astype(np.float32)
    hidden[:, 1:] /= np.arange(1, 1000) ** 0.5
    features = hidden @ rng.standard_normal((1000, 7680), np.float32)
    np.savez(folder / "features.npz", names=names, features=features)
    rows = (
        (f"images/{a}.jpg", f"images/{b}.jpg", "greater" if sizes[a] > sizes[b] else "less", "size")
        for a, b in (rng.choice(min(count, 600), 2, replace=False) for _ in range(1000))
    )
    files.write_csv(folder / "pairs.csv", ("a", "b", "relation", "factor"), rows)
    return sizes


def judge(address: str, sizes: np.ndarray, answers: int) -> dict[str, list[float]]:
    """Milliseconds for each key, by what the server was doing."""
    found: dict[str, list[float]] = {}
    with sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.goto(address)
        page.wait_for_selector(".frame img")
        page.evaluate(TIMER)
        time.sleep(4)  # Chromium is still starting up.
        for _ in range(answers):
            time.sleep(0.5)
            sources, tally = page.evaluate(
                """() => (next(), [[...document.querySelectorAll(".frame img")].map((i) => i.src),
                  document.querySelector("#tally").textContent])"""
            )
            left, right = (sizes[int(source.split("/")[-2])] for source in sources)
            page.keyboard.press("ArrowLeft" if left > right else "ArrowRight")
            phase = "while reading images" if "Reading" in tally else "with all images read"
            found.setdefault(phase, []).append(page.evaluate("drawn"))
    return found


def measure(folder: Path, sizes: np.ndarray, source: str, answers: int) -> None:
    out = Path(shutil.copy(folder / "pairs.csv", folder / "answers.csv"))
    command = [sys.executable, "-m", "weak_disentangle", "judge", str(folder / "images")]
    command += [f"--out={out}", "--no_browser", "--port=0", source]
    began = time.perf_counter()
    with usage.measured() as used, subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().decode().strip()
            print(f"{source}: the page was up after {time.perf_counter() - began:.1f} s.")
            found = judge(address, sizes, answers)
        finally:
            server.kill()
    for phase, times in found.items():
        median, high = np.percentile(times, [50, 95])
        print(f"  {len(times)} keys {phase}: median {median:.0f} ms, 95th percentile {high:.0f} ms")
    chosen = out.read_text().count(",chosen,")
    print(
        f"  The model chose {chosen} pairs. Peak memory: {used.peak / 2**30:.2f} GiB.", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--answers", type=int, default=160, help="a quarter for the backbone")
    parser.add_argument("--backbone", default="dinov2-small", help="empty: leave that part out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sizes = write(folder, args.images, np.random.default_rng(0))
        measure(folder, sizes, f"--features={folder / 'features.npz'}", args.answers)
        if args.backbone:
            measure(folder, sizes, f"--backbone={args.backbone}", args.answers // 4)


if __name__ == "__main__":
    main()
