"""The few calls of moto that a launch uses, a hundred times as quick. Like moto, it ignores tokens."""

from io import BytesIO

from botocore.exceptions import ClientError

ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")


def client_error(code, status=400, message="as scripted"):
    reply = {"Error": {"Code": code, "Message": message}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return ClientError(reply, "Operation")


class InMemory:
    """Stands for the clients of EC2, SSM, S3 and SageMaker at once."""

    def __init__(self):
        self.instances, self.objects, self.executions = {}, {}, []
        self.image = {
            "Architecture": "x86_64",
            "RootDeviceName": "/dev/xvda",
            "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 8}}],
        }

    def describe_subnets(self, **_):
        common = {"MapPublicIpOnLaunch": True, "AvailableIpAddressCount": 250}
        return {"Subnets": [{"SubnetId": f"subnet-{z[-1]}", "AvailabilityZone": z, **common} for z in ZONES]}

    def get_parameter(self, Name):
        return {"Parameter": {"Value": "ami-0abc"}}

    def describe_images(self, ImageIds):
        return {"Images": [self.image]}

    def run_instances(self, TagSpecifications, **_):
        number = len(self.instances) + 1
        self.instances[f"i-{number}"] = instance = {
            "InstanceId": f"i-{number}",
            "Tags": TagSpecifications[0]["Tags"],
            "BlockDeviceMappings": [{"Ebs": {"VolumeId": f"vol-{number}"}}],
            "NetworkInterfaces": [{"NetworkInterfaceId": f"eni-{number}"}],
        }
        return {"Instances": [instance]}

    def describe_instances(self, Filters):
        wanted = [{"Key": each["Name"].removeprefix("tag:"), "Value": each["Values"][0]} for each in Filters]
        found = [each for each in self.instances.values() if all(tag in each["Tags"] for tag in wanted)]
        return {"Reservations": [{"Instances": found}]}

    def terminate_instances(self, InstanceIds):
        return {}

    def put_object(self, Bucket, Key, Body):
        self.objects[Bucket, Key] = Body if isinstance(Body, bytes) else Body.read()

    def get_object(self, Bucket, Key, Range):
        if (Bucket, Key) not in self.objects:
            raise client_error("NoSuchKey", 404)
        first, _, last = Range.removeprefix("bytes=").partition("-")
        content = self.objects[Bucket, Key]
        return {"Body": BytesIO(content[: int(last) + 1] if first else content[-int(last) :])}

    def list_objects_v2(self, Bucket, Prefix):
        found = [(key, body) for (_, key), body in self.objects.items() if key.startswith(Prefix)]
        return {"Contents": [{"Key": key, "Size": len(body), "ETag": ""} for key, body in found]}

    def start_pipeline_execution(self, PipelineName, PipelineExecutionDisplayName, **_):
        arn = f"arn:aws:sagemaker:::pipeline/{PipelineName}/execution/e{len(self.executions)}"
        self.executions.append(
            {"PipelineExecutionArn": arn, "PipelineExecutionDisplayName": PipelineExecutionDisplayName}
        )
        return {"PipelineExecutionArn": arn}

    def describe_pipeline_execution(self, PipelineExecutionArn):
        return {}

    def list_pipeline_executions(self, **_):
        return {"PipelineExecutionSummaries": self.executions}

    def stop_pipeline_execution(self, **_):
        return {}
