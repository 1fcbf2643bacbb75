"""Products in both precisions, and the forms that reach a CPU's bfloat16 instructions."""

import functools
import itertools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.engine import runtime
from weak_disentangle.engine.program import state_template
from weak_disentangle.networks import products
from weak_disentangle.networks.convolution import convolve
from weak_disentangle.training.job import Job

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_contraction_is_rounded_once_whichever_axes_it_sums(dtype):
    a, b = (jnp.asarray(RNG.normal(size=(2, 5, 5)), dtype) for _ in range(2))
    for a_axis, b_axis in itertools.product((-1, -2), repeat=2):
        exact = np.moveaxis(np.float64(a), a_axis, -1) @ np.moveaxis(np.float64(b), b_axis, -2)
        found = jax.jit(products.contract, static_argnums=(2, 3))(a, b, a_axis, b_axis)
        assert found.dtype == dtype
        np.testing.assert_allclose(np.float64(found), exact, float(jnp.finfo(dtype).eps), 1e-6)


def test_a_dense_layer_s_own_gradient_is_that_of_a_product():
    x, kernel, g = (jnp.bfloat16(RNG.normal(size=shape)) for shape in [(3, 4), (4, 5), (3, 5)])
    found = jax.jit(lambda: jax.vjp(products.matmul, x, kernel)[1](g))()
    x, kernel, g = map(np.float64, (x, kernel, g))
    for ours, exact in zip(found, (g @ kernel.T, x.T @ g), strict=True):
        np.testing.assert_allclose(np.float64(ours), exact, rtol=2**-7)


def compiled_operands(function, *shapes):
    """The type of each product's left operand, once XLA has optimised the program."""
    arguments = (jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes)
    text = jax.jit(function).lower(*arguments).compile().as_text()
    names = re.findall(r" dot\((%\S+),", text)
    return [re.search(re.escape(name) + r" = (\w+)", text)[1] for name in names]


def test_the_compiler_widens_no_product_of_a_convolution():
    plain = functools.partial(products.product, "ij,jk->ik")
    if compiled_operands(plain, (128, 128), (128, 512)) != ["bf16"]:
        pytest.skip("XLA has no bfloat16 kernel for this machine")

    def with_gradients(x, kernel):
        y, pull_back = jax.vjp(convolve, x, kernel)
        return y, pull_back(y)

    shapes = (1, 32, 8, 8, 64), (1, 4, 4, 32, 32)
    assert compiled_operands(jax.vmap(with_gradients), *shapes) == ["bf16"] * 3


def job_of(**fields):
    return Job.prepare(wd.load_config("share", tiny.TINY | {"model.architecture": "conv"} | fields))


def test_a_cpu_s_bfloat16_products_all_have_the_fast_form_and_an_accelerator_s_stay_plain():
    job = job_of(precision="bfloat16")
    member, feed = job.members[0], job.feed
    inputs = state_template(member), feed.lane(member), feed.shared, 0, None
    step = feed.program(member.shape).step.trace(*inputs)
    form = r"dot_general.*contracting_dims = \[(\d)\].*: \(tensor<([\dx]*)bf16>.*x(\w+)>"
    on_cpu, on_tpu = (
        re.findall(form, step.lower(lowering_platforms=(platform,)).as_text())
        for platform in ("cpu", "tpu")
    )
    assert len(on_cpu) == len(on_tpu) > 10
    assert all(int(axis) + 1 == sizes.count("x") for axis, sizes, _ in on_cpu)
    assert all(result.endswith("xf32") or result == "f32" for *_, result in on_cpu)
    assert all(result.endswith("bf16") for *_, result in on_tpu)


@pytest.mark.parametrize(
    ("has", "architecture", "size", "expected"),
    [
        (("amx-bf16", "avx512bf16"), "conv", 64, "bfloat16"),
        (("avx512bf16",), "conv", 128, "bfloat16"),
        (("avx2", "avx512f"), "conv", 64, "float32"),
        (("avx512bf16",), "conv", 16, "float32"),
        (("avx512bf16",), "dense", 64, "float32"),
    ],
)
def test_a_cpu_takes_bfloat16_where_it_gains(monkeypatch, has, architecture, size, expected):
    monkeypatch.setattr(products, "instructions", lambda: has)
    monkeypatch.setattr(runtime, "on_cpu", lambda: True)
    assert runtime.precision("auto", architecture, size) == expected
    assert runtime.precision("float32", architecture, size) == "float32"


def test_the_instructions_are_those_that_linux_lists():
    if not (listing := Path("/proc/cpuinfo")).exists():
        pytest.skip("needs Linux")
    flags = listing.read_text().split()
    assert ("avx2" in products.instructions()) == ("avx2" in flags)
    assert ("avx512bf16" in products.instructions()) == ("avx512_bf16" in flags)
