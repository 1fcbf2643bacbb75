"""From a key to the next pair on the screen, and the server's memory: 10 judges, 10,000 images.

python benchmarks/judging_latency.py

Each judge has a blind link, and answers about made-up 640x480 JPEG files every two seconds. One is
headless Chromium, whose keys are timed, and which answers twice as often. The others make the same
requests with no browser, since real ones would be on other machines. The file starts with 1,000
answers about 600 images, so that a model is soon there and then refits all the time, and the
owner keeps asking for its verdict. First each image has 7,680 features from a file. Then the
backbone itself is at work throughout.
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import requests
import usage
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from weak_disentangle import files

PACE = 2.0  # Seconds that a judge takes over a pair.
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


def write(folder: Path, count: int, rng: np.random.Generator) -> None:
    """Writes images/, features.npz and pairs.csv."""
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


def area(picture: bytes) -> int:
    """Of the orange disc: a blind judge has only the picture to go by."""
    image = Image.open(io.BytesIO(picture))
    image.draft("RGB", (80, 60))
    return int(np.sum(np.asarray(image)[..., 2] < 40))


def connection() -> requests.Session:
    http = requests.Session()
    http.trust_env = False  # No proxy.
    return http


def without_browser(link: str, seed: int, stop: threading.Event) -> list[float]:
    """Milliseconds from each answer to the server's reply."""
    http, rng, areas, times = connection(), np.random.default_rng(seed), {}, []

    def call(path: str, **fields: object) -> list[dict]:
        response = http.post(f"{link}api/{path}", json={"tab": "t", **fields})
        response.raise_for_status()
        return response.json()["questions"]

    while True:
        queue = call("questions")
        for image in (question[side]["id"] for question in queue for side in ("left", "right")):
            if image not in areas:
                areas[image] = area(http.get(f"{link}images/{image}/large").content)
        if stop.wait(rng.uniform(0.5, 1.5) * PACE):
            return times
        left, right = (areas[queue[0][side]["id"]] for side in ("left", "right"))
        began = time.perf_counter()
        call("answer", id=queue[0]["id"], answer="left" if left > right else "right")
        times.append(1000 * (time.perf_counter() - began))


def owner(address: str, stop: threading.Event) -> None:
    """Opens the Learned view again and again, so that a verdict is nearly always being made."""
    with contextlib.suppress(requests.ConnectionError):  # The server is killed meanwhile.
        while not stop.wait(10):
            connection().get(f"{address}api/learned").raise_for_status()


def in_browser(link: str, address: str, answers: int) -> dict[str, list[float]]:
    """Milliseconds for each key, by what the server was doing."""
    found: dict[str, list[float]] = {}
    http = connection()
    with sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.goto(link)
        page.wait_for_selector(".frame img")
        page.evaluate(TIMER)
        time.sleep(4)  # Chromium is still starting up.
        for _ in range(answers):
            sources = page.evaluate(
                """() => (next(), [...document.querySelectorAll(".frame img")].map((i) => i.src))"""
            )
            left, right = (area(http.get(source).content) for source in sources)
            state = http.post(
                f"{address}api/questions", json={"tab": "t", "judge": "", "factor": ""}
            )
            features = state.json()["owner"]["features"]
            time.sleep(PACE / 2)
            page.keyboard.press("ArrowLeft" if left > right else "ArrowRight")
            reading = features["done"] < features["total"]
            phase = "while reading images" if reading else "with all images read"
            found.setdefault(phase, []).append(page.evaluate("drawn"))
    return found


def measure(folder: Path, source: str, judges: int, answers: int) -> None:
    out = Path(shutil.copy(folder / "pairs.csv", folder / "answers.csv"))
    out.with_suffix(".study.json").unlink(missing_ok=True)
    command = [sys.executable, "-m", "weak_disentangle", "judge", str(folder / "images")]
    command += [f"--out={out}", "--no_browser", "--port=0", source]
    command += [f"--judges={','.join(f'judge_{i}' for i in range(judges))}"]
    began, stop = time.perf_counter(), threading.Event()
    with (
        usage.measured() as used,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(judges) as pool,
    ):
        try:
            address, link, *links = (server.stdout.readline().split()[0] for _ in range(judges + 1))
            print(f"{source}: the page was up after {time.perf_counter() - began:.1f} s.")
            watching = pool.submit(owner, address, stop)
            others = [pool.submit(without_browser, x, i, stop) for i, x in enumerate(links)]
            found = {f"keys {k}": v for k, v in in_browser(link, address, answers).items()}
            stop.set()
            found["replies to the other judges"] = [t for each in others for t in each.result()]
        finally:
            stop.set()
            server.kill()
    watching.result()
    for what, times in found.items():
        median, high = np.percentile(times or [np.nan], [50, 95])
        print(f"  {len(times)} {what}: median {median:.0f} ms, 95th percentile {high:.0f} ms")
    chosen = out.read_text().count(",chosen,")
    print(
        f"  The model chose {chosen} pairs. Peak memory: {used.peak / 2**30:.2f} GiB.", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--judges", type=int, default=10)
    parser.add_argument("--answers", type=int, default=120, help="half as many for the backbone")
    parser.add_argument("--backbone", default="dinov2-small", help="empty: leave that part out")
    parser.add_argument("--folder", type=Path, help="keeps the made-up files, for the next run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = args.folder or Path(name)
        if not (folder / "pairs.csv").exists():
            write(folder, args.images, np.random.default_rng(0))
        sources = {f"--features={folder / 'features.npz'}": args.answers}
        sources |= {f"--backbone={args.backbone}": args.answers // 2} if args.backbone else {}
        for source, answers in sources.items():
            measure(folder, source, args.judges, answers)


if __name__ == "__main__":
    main()
