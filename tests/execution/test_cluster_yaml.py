"""cluster.yaml and cluster-stack.yaml, against Ray's schema and a mock of AWS."""

import copy
import re
import tomllib

import boto3
import pytest
import yaml
from botocore.exceptions import ClientError
from moto import mock_aws
from packaging.requirements import Requirement
from ray.autoscaler._private import providers, util
from ray.autoscaler._private.aws import utils as aws_utils
from ray.autoscaler._private.aws.config import bootstrap_aws

from tests.execution.support import ROOT

STACK = (ROOT / "cluster-stack.yaml").read_text()
POLICY = yaml.safe_load(STACK)["Resources"]["HeadRole"]["Properties"]["Policies"][0]
STATEMENTS = POLICY["PolicyDocument"]["Statement"]


@pytest.fixture
def config():
    return util.prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


@pytest.fixture
def aws(config, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    aws_utils.resource_cache.cache_clear()
    aws_utils.client_cache.cache_clear()
    with mock_aws():
        yield boto3.Session(region_name=config["provider"]["region"])


def create_stack(aws):
    # The mock does not have the public parameter that names Ubuntu's image.
    template = STACK.replace("AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>", "String")
    aws.client("cloudformation").create_stack(
        StackName="rayabc",
        TemplateBody=template,
        Parameters=[{"ParameterKey": "Image", "ParameterValue": "ami-12345678"}],
        Capabilities=["CAPABILITY_IAM"],
    )


def test_it_is_valid_and_scales_from_zero(config):
    util.validate_config(config)
    head, spot = (config["available_node_types"][name] for name in ("head", "spot"))
    assert head["resources"] == {"CPU": 0}
    assert (spot["min_workers"], spot["max_workers"]) == (0, config["max_workers"])
    assert spot["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}


def test_none_of_rays_unsafe_defaults_is_left(config):
    assert config["auth_mode"] == "token"
    assert not re.search(r"0\.0\.0\.0|ray-wheels", str(config))
    assert f"--region {config['provider']['region']} " in config["auth"]["ssh_proxy_command"]


def test_nodes_get_this_package_and_a_ray_that_it_supports(config):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {"pyproject.toml", project["project"]["readme"]}
    needed |= set(project["tool"]["setuptools"]["package-dir"].values())
    assert config["file_mounts"] == {f"~/package/{name}": name for name in needed}
    ray = next(r for r in map(Requirement, project["project"]["dependencies"]) if r.name == "ray")
    assert re.search(r"ray\[default\]==([\d.]+)", str(config))[1] in ray.specifier


def test_without_the_stack_nothing_is_created(config, aws):
    groups = aws.client("ec2").describe_security_groups()["SecurityGroups"]
    with pytest.raises(ClientError, match=r"[Ll]aunch ?[Tt]emplate"):
        bootstrap_aws(config)
    assert aws.client("ec2").describe_security_groups()["SecurityGroups"] == groups
    assert not aws.client("iam").list_roles()["Roles"]


def test_the_bootstrap_opens_nothing_and_the_head_may_do_what_it_must(config, aws):
    create_stack(aws)
    ready = bootstrap_aws(config)
    head, spot = (ready["available_node_types"][name]["node_config"] for name in ("head", "spot"))
    ec2, iam = aws.client("ec2"), aws.client("iam")
    assert head["SecurityGroupIds"] == spot["SecurityGroupIds"]
    (group,) = ec2.describe_security_groups(GroupIds=head["SecurityGroupIds"])["SecurityGroups"]
    (rule,) = group["IpPermissions"]
    assert not rule["IpRanges"] + rule["Ipv6Ranges"]
    assert [pair["GroupId"] for pair in rule["UserIdGroupPairs"]] == [group["GroupId"]]
    (role,) = iam.list_roles()["Roles"]
    assert not iam.list_attached_role_policies(RoleName=role["RoleName"])["AttachedPolicies"]
    assert "IamInstanceProfile" in head
    assert "IamInstanceProfile" not in spot

    # A worker's life, as the autoscaler on the head leads it.
    provider = providers._get_node_provider(ready["provider"], ready["cluster_name"], False)
    calls = set()
    for resource in (provider.ec2, provider.ec2_fail_fast):
        resource.meta.client.meta.events.register(
            "before-call", lambda model, **_: calls.add(f"ec2:{model.name}")
        )
    (node,) = provider.create_node(copy.deepcopy(spot), {"ray-node-type": "worker"}, 1)
    assert provider.non_terminated_nodes({}) == [node]
    provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
    tag = provider.node_tags(node)["ray-cluster-name"]
    provider.terminate_nodes([node])
    assert not provider.non_terminated_nodes({})
    allowed = {action for statement in STATEMENTS for action in statement["Action"]}
    assert {a for a in allowed if a.startswith("ec2:")} == calls | {"ec2:DescribeInstanceTypes"}
    for statement in STATEMENTS:
        if "ec2:TerminateInstances" in statement["Action"]:
            assert statement["Condition"]["StringEquals"] == {
                "aws:ResourceTag/ray-cluster-name": tag
            }
