"""A user's own network, under each of the methods that take one."""

import functools

import flax.linen as nn
import jax
import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.engine.program import initial_state, state_template
from weak_disentangle.methods.registry import load_plugin
from weak_disentangle.training.job import Job

EXAMPLE = tiny.ROOT / "examples/own_encoder.py"


class Normalised(nn.Module):
    units: int = 16

    @nn.compact
    def __call__(self, x):
        training = self.is_mutable_collection("batch_stats")
        h = nn.Dense(self.units, name="mine")(x.reshape(len(x), -1))
        return nn.BatchNorm(use_running_average=not training)(h)


class Returns(nn.Module):
    function: object

    @nn.compact
    def __call__(self, x):
        return self.function(x)


def prepare(method, encoder):
    fields = {"method": method, "model.encoder": encoder, "image_size": 16, "batch_size": 4}
    return Job.prepare(wd.load_config("change", fields))


@pytest.mark.parametrize("method", ["gan", "guided", "beta_vae", "gvae", "direct"])
def test_each_method_builds_its_encoder_on_the_users_network(method):
    wd.register_encoder("normalised", Normalised)
    (member,) = prepare(method, "normalised").members
    encoder = state_template(member).encoder
    assert encoder.params["Body_0"]["Normalised_0"]["mine"]["kernel"].shape == (768, 16)
    assert "Body_0" in encoder.buffers["batch_stats"]


def test_it_trains_with_its_batch_statistics_and_is_compiled_anew_if_registered_anew(tmp_path):
    wd.register_encoder("normalised", Normalised)
    fields = {"method": "encoder_only", "model.encoder": "normalised", "optimizer.average": 0}
    model = tiny.train(tmp_path, "rank:factor=0", **fields, steps=200, checkpoint_every=200).model()
    (scores,) = tiny.scores(tmp_path)
    assert scores["ranking_accuracy"][0]["value"] > 0.7  # The network is linear, and a hue is not.
    assert np.abs(jax.tree.leaves(model.state.buffers["batch_stats"])[0]).min() > 0
    x = np.random.default_rng(0).random((3, 8, 8, 3), np.float32)
    np.testing.assert_allclose(model.encode(x)[:1], model.encode(x[:1]), atol=1e-5)

    wd.register_encoder("normalised", functools.partial(Normalised, units=9))
    member = wd.load(tmp_path).model().member
    wider = initial_state.eval_shape(member.shape, member.values)
    assert wider.params["Body_0"]["Normalised_0"]["mine"]["bias"].shape == (9,)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x, r"into \(7, 16, 16, 3\)\. It must give one array of the shape \(7, units\)"),
        (lambda x: x.reshape(-1, 3), r"into \(1792, 3\)"),
        (lambda x: (x[:, 0, 0], x[:, 0, 0]), r"into \(\(7, 3\), \(7, 3\)\)"),
        (lambda x: x.reshape(7, 64 * 64), "fails on images of the shape .* cannot reshape"),
        (lambda x: nn.Dropout(0.5, deterministic=False)(x[:, 0, 0]), "no random keys"),
    ],
)
def test_a_network_that_does_not_fit_is_named_before_training(function, message, tmp_path):
    wd.register_encoder("wrong", lambda: Returns(function))
    with pytest.raises(wd.UserError, match=f"The encoder wrong .*{message}"):
        wd.train("change", {"model.encoder": "wrong"}, workdir=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_mistakes_in_registering_are_named():
    with pytest.raises(wd.UserError, match="built-in encoder"):
        wd.register_encoder("conv", Normalised)
    with pytest.raises(wd.UserError, match=r"functools\.partial"):
        wd.register_encoder("instance", Normalised())
    with pytest.raises(wd.UserError, match="--plugin"):
        wd.load_config("change", {"model.encoder": "absent"})


def test_a_run_refuses_to_go_on_with_a_changed_encoder(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(EXAMPLE.read_text())
    load_plugin(str(plugin))
    fields = {"method": "encoder_only", "model.encoder": "small_convnet"}
    tiny.train(tmp_path / "run", **fields, steps=10)
    plugin.write_text(EXAMPLE.read_text().replace("gelu", "relu"))
    load_plugin(str(plugin))
    with pytest.raises(wd.UserError, match="changed since it trained the encoder small_convnet"):
        tiny.train(tmp_path / "run", **fields)
