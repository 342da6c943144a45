"""The vault is an ordinary age file: the real `age` opens it, and can write one."""

import json
import os

import pytest

KEY = "state/vault.key"


@pytest.fixture
def shell(agent):
    (agent.home.path / "pagewarden.toml").write_text(
        '[agents.agent]\nanonymous = true\n\n[upstreams.api]\nurl = "https://api.example.test"\n'
    )
    return lambda script: agent.home.output("sh", "-ec", script, os.environ["PAGEWARDEN"])


def test_age_opens_the_vault(shell, agent):
    shell('echo dummy-one | "$0" secret set one; echo dummy-two | "$0" secret set two')

    assert b"dummy" not in (agent.home.path / "vault.age").read_bytes()
    opened = json.loads(shell(f"age --decrypt --identity {KEY} vault.age"))
    assert opened == {"v": 1, "secrets": {"one": "dummy-one", "two": "dummy-two"}}


def test_a_vault_made_with_age_is_read(shell):
    content = json.dumps({"v": 1, "secrets": {"one": "dummy-one"}})
    shell(f"mkdir state; age-keygen -o {KEY}; echo '{content}' | age --encrypt --identity {KEY} -o vault.age")

    assert shell('"$0" secret list').split() == ["one"]
