"""The arguments of RunInstances."""

from dataclasses import dataclass
from typing import Any

from roigate.domain.errors import InputError
from roigate.launchers.aws.client import Account
from roigate.launchers.aws.context import AwsContext
from roigate.launchers.aws.ec2.job_spec import user_data
from roigate.launchers.aws.ec2.settings import Ec2Settings
from roigate.launchers.aws.ec2.sizing import disk_gb, worker_minutes
from roigate.launchers.aws.ec2.subnets import Subnet
from roigate.launchers.aws.errors import AwsError
from roigate_pricing import SPOT, Option, Pool
from roigate_pricing.families import has_nvidia_gpu

CONTROLLER_TAG, JOB_TAG, MODEL_TAG, TOKEN_TAG = (
    f"roigate:{name}" for name in ("controller", "job", "model", "token")
)
MINUTES_TAG = "roigate:minutes"
"""The stack's watchdog terminates an instance that outlives it."""
PLAIN_AMIS = ("/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-{}",)
# Both are Amazon Linux 2023 with NVIDIA's driver and Docker. The second serves where the first is absent.
GPU_AMIS = (
    "/aws/service/deeplearning/ami/{}/base-oss-nvidia-driver-gpu-amazon-linux-2023/latest/ami-id",
    "/aws/service/ecs/optimized-ami/amazon-linux-2023/gpu/recommended/image_id",
)


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    disks: tuple[dict[str, Any], ...]


def find_image(account: Account, settings: Ec2Settings, option: Option) -> Image:
    """Raises InputError for an AMI that would not boot, or would cost more than was reserved."""
    architecture = option.hardware.architecture or settings.architecture
    gpu = has_nvidia_gpu(option.pool.instance_type)
    usual = [each.format(architecture or "x86_64") for each in (GPU_AMIS if gpu else PLAIN_AMIS)]
    name = _resolve(account, [settings.ami] if settings.ami else usual)
    images = account.call("ec2", "describe_images", ImageIds=[name])["Images"]
    if not images:
        raise InputError(f"ami: {name} is not in {account.region}, or is not shared with this account")
    image = images[0]
    if architecture and image["Architecture"] != architecture:
        built = image["Architecture"]
        raise InputError(f'ami: {name} is for {built}, not {architecture}: set architecture = "{built}"')
    if image.get("UsageOperation", "RunInstances") != "RunInstances":
        raise InputError(f"ami: {name} carries a licence fee that Linux prices leave out: use another")
    sellers = {each.get("ProductCodeType") for each in image.get("ProductCodes", ())}
    if settings.ami and "marketplace" in sellers and not settings.extra_usd:
        raise InputError(
            f"ami: {name} is from the Marketplace, and no price list has its seller's fee: "
            "set extra_usd to the most that a run can pay (0.01 if it is free)"
        )
    sizes = {m["DeviceName"]: m["Ebs"]["VolumeSize"] for m in image["BlockDeviceMappings"] if "Ebs" in m}
    if (spare_gb := disk_gb(settings) - sum(sizes.values())) < 0:
        raise InputError(f"ami: {name} needs a larger disk: set disk_gb to more than {sum(sizes.values())}")
    sizes[image["RootDeviceName"]] = sizes.get(image["RootDeviceName"], 0) + spare_gb
    volume = {"VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    disks = ({"DeviceName": device, "Ebs": volume | {"VolumeSize": gb}} for device, gb in sizes.items())
    return Image(name, tuple(disks))


def launch_request(
    context: AwsContext,
    settings: Ec2Settings,
    *,
    job_id: str,
    model: str,
    bucket: str,
    attempt: int,
    token: str,
    pool: Pool,
    subnet: Subnet,
    image: Image,
) -> dict[str, Any]:
    tags = {CONTROLLER_TAG: context.controller_id, JOB_TAG: job_id, MODEL_TAG: model, TOKEN_TAG: token}
    tags |= {MINUTES_TAG: str(worker_minutes(settings)), "Name": f"roigate {model}"}
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    profile = context.instance_profile or ""
    request = {
        "ClientToken": token,
        "MinCount": 1,
        "MaxCount": 1,
        "ImageId": image.id,
        "InstanceType": pool.instance_type,
        "SubnetId": subnet.id,
        "IamInstanceProfile": {"Arn" if profile.startswith("arn:") else "Name": profile},
        "BlockDeviceMappings": list(image.disks),
        "InstanceInitiatedShutdownBehavior": "terminate",
        "MetadataOptions": {
            "HttpEndpoint": "enabled",
            "HttpTokens": "required",
            "HttpPutResponseHopLimit": 1,
        },
        "TagSpecifications": [{"ResourceType": kind, "Tags": listed} for kind in ("instance", "volume")],
        "UserData": user_data(
            context.account.region,
            bucket,
            job_id,
            attempt,
            worker_minutes(settings),
            has_nvidia_gpu(pool.instance_type),
        ),
    }
    if groups := settings.security_groups or context.security_groups:
        request["SecurityGroupIds"] = list(groups)
    if pool.market == SPOT:
        options = {"SpotInstanceType": "one-time", "InstanceInterruptionBehavior": "terminate"}
        request["InstanceMarketOptions"] = {"MarketType": "spot", "SpotOptions": options}
    if pool.instance_type[0] == "t" and pool.instance_type[1].isdigit():
        # Unlimited credits, the default, are billed on top of the price.
        request["CreditSpecification"] = {"CpuCredits": "standard"}
    return request


def _resolve(account: Account, names: list[str]) -> str:
    """The id under the first of these names that exists."""
    for name in names:
        if name.startswith("ami-"):
            return name
        try:
            return str(account.call("ssm", "get_parameter", Name=name)["Parameter"]["Value"])
        except AwsError as error:
            if error.code != "ParameterNotFound":
                raise
    raise InputError(f"ami: {account.region} has no SSM parameter {names[0]}: set ami to an AMI's id")
