"""moto, an imitation of DynamoDB, IAM and EC2. It checks no signature, and its paging may differ from AWS's.

Each of the 120 ids names a role, an instance, and an item in both tables: `demo` has one partition, `wide` has many.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from support.aws import ISOLATED, aws_client
from support.models import IDS
from support.process import free_port, http_client, scratch_home


@dataclass(frozen=True)
class Moto:
    url: str


def _seed(url: str) -> None:
    with aws_client("dynamodb", url) as dynamodb:
        for table, keys in {"demo": {"shelf": "HASH", "id": "RANGE"}, "wide": {"id": "HASH"}}.items():
            dynamodb.create_table(
                TableName=table,
                BillingMode="PAY_PER_REQUEST",
                KeySchema=[{"AttributeName": name, "KeyType": kind} for name, kind in keys.items()],
                AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
            )
            puts = [{"PutRequest": {"Item": {"shelf": {"S": "one"}, "id": {"S": id}, "n": {"N": id}}}} for id in IDS]
            for start in range(0, len(puts), 25):
                dynamodb.batch_write_item(RequestItems={table: puts[start : start + 25]})

    with aws_client("iam", url) as iam, aws_client("ec2", url) as ec2:
        for id in IDS:
            iam.create_role(RoleName=id, AssumeRolePolicyDocument="{}")
            tags = [{"ResourceType": "instance", "Tags": [{"Key": "Name", "Value": id}]}]
            ec2.run_instances(ImageId="ami-12345678", MinCount=1, MaxCount=1, TagSpecifications=tags)


@pytest.fixture(scope="session")
def moto() -> Iterator[Moto]:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = {**ISOLATED, "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    with (
        scratch_home() as home,
        home.start("moto_server", "--host", "127.0.0.1", "--port", str(port), env=env) as daemon,
        http_client(url) as probe,
    ):
        daemon.wait_for_ok(probe, "/moto-api/")
        _seed(url)
        yield Moto(url)
