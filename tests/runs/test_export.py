"""`export`: each encoder, and each primitive, gives under onnxruntime what it gives in JAX."""

import json
import runpy
import tarfile

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
from backbones import tiny_backbone
from jax import lax
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.export import exporting, onnx_graph, onnx_rules
from weak_disentangle.networks.convolution import batch_first, batch_last, convolve

RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 0.9, (3, 6, 5, 4)).astype(np.float32)
KERNEL = RNG.normal(size=(3, 2, 2, 4)).astype(np.float32)
AXES = ("NHWC", "HWIO", "NHWC")


def place(x):
    """An index that depends on the image, and is at times outside its five columns."""
    return (x[:, 0, 0, :] * 8).astype(np.int32)


OPERATIONS = {
    "arithmetic": lambda x: [
        *(
            f(x)
            for f in (jnp.arcsin, jnp.cosh, jnp.log1p, jnp.expm1, jnp.exp2, jnp.cbrt, lax.rsqrt)
        ),
        *(f(9 * x - 4) for f in (nn.gelu, nn.softplus, nn.elu, nn.silu, nn.softmax, jnp.round)),
        nn.gelu(x, approximate=False) + x**3 + x**x + (9 * x - 4) % 1.5 + lax.round(9 * x),
        jnp.arctan2(x - 0.5, x[:, ::-1] - 0.5) + lax.clamp(0.3, x, 0.6),
        jnp.where((x > 0.5) ^ (x != 0.2), x > 0.7, jnp.isfinite(x)),
        (place(x) - 3) // 2 + (place(x) & 1),
    ],
    "reductions": lambda x: [
        *(f(x, 2) for f in (jnp.var, jnp.max, jnp.prod, jnp.argmin, jnp.cumsum, jnp.sort)),
        *(f(x > 0.3, 3) for f in (jnp.all, jnp.any)),
        *lax.top_k(x, 2),
        jnp.argsort(x, 1) + jax.nn.logsumexp(x, 1, keepdims=True),
    ],
    "products": lambda x: [
        jnp.einsum("nhwc,nhvc->nvhw", x, x),
        jnp.einsum("abic,nhwc->nwia", KERNEL, x),
        lax.conv_general_dilated(x, KERNEL, (2, 1), "SAME", None, (1, 2), AXES, 2),
        lax.conv_transpose(x[..., :2], KERNEL, (2, 2), "SAME"),
        nn.max_pool(x, (3, 3), (2, 2), "SAME") + nn.avg_pool(x, (2, 2), (2, 2), "SAME"),
        jax.image.resize(x, (len(x), 3, 8, 4), "cubic"),
    ],
    "movement": lambda x: [
        jnp.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)], mode="reflect")[:, 1::2],
        jnp.stack(jnp.unstack(jnp.tile(x, (1, 2, 1, 1)), axis=3)[::-1], 1),
        jnp.concatenate(jnp.split(x, [1], 2)[::-1], 2).transpose(0, 3, 1, 2),
        x[:, [4, 0], :, 1:3],
        jnp.take_along_axis(x[:, 0, :, 0], place(x), 1, fill_value=-1),
        jax.vmap(lambda image, i: image[i, i[::-1]])(x, place(x)),
        lax.map(lambda a: lax.dynamic_slice_in_dim(a[0], a[1][0], 2), (x, place(x))),
    ],
    "control": lambda x: [
        lax.fori_loop(0, 3, lambda i, y: jnp.sin(y) + i, x),
        lax.scan(lambda c, row: (c / 2 + row, c), x[:, 0], x.swapaxes(0, 1), reverse=True)[1][2],
        lax.map(lambda y: lax.cond(y[0, 0, 0] > 0.5, jnp.cos, jnp.negative, y), x),
        batch_first(convolve(batch_last(x[:, :4, :4, :2]), np.tile(KERNEL[:2], (2, 2, 1, 1)))),
        jax.checkpoint(jnp.tanh)(lax.stop_gradient(x)),
    ],
}


def convert(function, outputs=1):
    names = list(map(str, range(outputs)))
    shapes = {"x": X.shape[1:]}
    return onnx_graph.convert(lambda _, x: function(x), (), shapes, names, onnx_rules.RULES)


@pytest.mark.parametrize("kind", OPERATIONS)
def test_each_primitive_is_written_faithfully(kind):
    expected = jax.jit(OPERATIONS[kind])(X)
    written = convert(OPERATIONS[kind], len(expected))
    onnx.checker.check_model(written, full_check=True)
    results = exporting.run_onnx(written.SerializeToString(), {"x": X})
    for i, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_allclose(result, wanted, atol=1e-5, rtol=1e-5, err_msg=f"output {i}")


def test_an_operation_with_no_rule_is_named_unless_nothing_reads_it():
    with pytest.raises(wd.UserError, match="`fft`"):
        convert(lambda x: [jnp.fft.fft(x).real])
    assert convert(lambda x: [jnp.fft.fft(x).real, x][1:]).graph.output[0].name == "0"


def run(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)


def assert_exports(model, out):
    done = model.export(out)
    images = RNG.random((5, *done.inputs["images"]), np.float32)
    np.testing.assert_allclose(run(done.out, images=images)[0], model.encode(images), atol=1e-4)


SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("guided_csv", "joint")]


@pytest.mark.parametrize("name", ["gan", "vae", "plugin", *SLOW])
def test_a_released_run_gives_the_codes_of_encode(tmp_path, name):
    with tarfile.open(tiny.ROOT / "tests/release/b2f97c7.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    runpy.run_path(str(tmp_path / "examples/own_method.py"))
    assert_exports(wd.load(tmp_path / "runs" / name).model(), tmp_path / "encoder.onnx")


@pytest.mark.slow
def test_a_direct_run_gives_the_codes_of_encode(tmp_path):
    trained = tiny.train(tmp_path / "run", "change:factor=3", method="direct")
    assert_exports(trained.model(), tmp_path / "encoder.onnx")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A folder with 24 oblong images, labels.csv, their own features, and two backbones."""
    folder = tmp_path_factory.mktemp("photos")
    names = [f"{i}.png" for i in range(24)]
    for i, name in enumerate(names):
        Image.fromarray(RNG.integers(0, 20 + 9 * i, (30, 40, 3), np.uint8)).save(folder / name)
    rows = [f"{name},{i}" for i, name in enumerate(names)]
    (folder / "labels.csv").write_text("\n".join(["image,light", *rows]))
    np.savez(folder / "own.npz", names=names, features=np.arange(24)[:, None] + RNG.random((24, 3)))
    tiny_backbone.write(folder / "dinov2")
    tiny_backbone.write_siglip(folder / "siglip")
    return folder


def prepared_as_stated(path, size):
    padded = np.pad(np.asarray(Image.open(path)), [(5, 5), (0, 0), (0, 0)], mode="edge")
    small = Image.fromarray(padded).resize((size, size), Image.Resampling.LANCZOS)
    return np.asarray(small, np.float32) / 255


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
@pytest.mark.parametrize("name", ["dinov2", "siglip", "own.npz"])
def test_a_probe_is_exported_with_all_that_it_reads(photos, tmp_path, capsys, name):
    source, field = str(photos / name), "features" if name == "own.npz" else "backbone"
    fields = {"data": str(photos / "labels.csv"), field: source}
    model = wd.train("photos", fields, workdir=tmp_path / "run", quiet=True).model()
    out = tmp_path / "encoder.onnx"
    command = ["export", f"--workdir={tmp_path / 'run'}", f"--out={out}", "--uncertainty", "--json"]
    capsys.readouterr()
    assert main(command) == 0
    assert "repeating its edge pixels" in json.loads(capsys.readouterr().out)["preprocessing"]

    stated = {entry.key: json.loads(entry.value) for entry in onnx.load(out).metadata_props}
    assert stated["codes"] == ["light"] and stated["preprocessing"]["fit"] == "pad"
    paths, size = [photos / f"{i}.png" for i in range(7)], stated["preprocessing"]["shape"][0]
    inputs = {"images": np.stack([prepared_as_stated(path, size) for path in paths])}
    if field == "features":
        inputs["embedding"] = np.load(source)["features"][:7].astype(np.float32)
    codes, deviations = run(out, **inputs)
    np.testing.assert_allclose(codes, model.encode(paths), atol=1e-4)
    np.testing.assert_allclose(deviations, model.uncertainty(paths), atol=1e-4)

    out.write_text("something of the user's")
    assert main(command) == 1 and out.read_text() == "something of the user's"
