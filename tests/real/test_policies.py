"""The example policies load as they stand."""

import os

import pytest

from support.proxy import POLICIES


@pytest.mark.parametrize("name", ["cursor", "gitea", "kubernetes", "numbered", "post-search"])
def test_an_example_passes_check(agent, name):
    agent.home.output(os.environ["PAGEWARDEN"], "check", "--no-secrets", "--policy", POLICIES / f"{name}.toml")
