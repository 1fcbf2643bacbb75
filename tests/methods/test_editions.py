"""A run from before the presets had editions goes on as it began."""

import json

import pytest

import weak_disentangle as wd
from weak_disentangle.training import identity


def test_the_first_command_finds_its_released_run_with_its_steps_and_arithmetic(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    config = wd.load_config("rank:factor=3", {"image_size": 8})
    new, folder = identity.locate(config, "rank", None)
    old, _ = identity.locate(wd.override(config, {"edition": 1}), "rank", None)
    assert new.config["steps"] > 5000 and new.members[0].fields["gan.centred"]

    def released(fields):
        return {k: v for k, v in fields.items() if k != "edition" and not k.startswith("gan.")}

    member = old.members[0].to_json()
    record = {"format": 1, "name": "rank", "config": released(old.config), "versions": []}
    record |= {
        "data": old.data_record,
        "members": [member | {"fields": released(member["fields"])}],
    }
    folder.path.mkdir(parents=True)
    (folder.path / "run.json").write_text(json.dumps(record))

    job, found = identity.locate(config, "rank", None)
    identity.check(found, job)
    assert (found.path, job.config["steps"]) == (folder.path, 5000)
    assert job.members[0].fields == old.members[0].fields
    assert not job.members[0].fields["gan.centred"]
    with pytest.raises(wd.UserError, match=r"gan\.centred was False"):
        identity.check(found, new)
