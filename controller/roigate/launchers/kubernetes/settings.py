"""The keys of a job that runs on Kubernetes."""

from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from roigate.domain.settings.fields import Amount, PathText, PositiveDuration, SettingsTable
from roigate.domain.settings.job import CommandSettings, Word

Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][\w.-]*$")]

NODE_TYPE_LABEL = "node.kubernetes.io/instance-type"
ZONE_LABEL = "topology.kubernetes.io/zone"


class Toleration(SettingsTable):
    key: str | None = Field(None, description="The taint's key. Every taint if unset.")
    operator: Literal["Equal", "Exists"] = Field("Equal", description="`Exists` matches any value.")
    value: str | None = Field(None, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        None, description="The taint's effect. Any if unset."
    )


class KubernetesSettings(CommandSettings):
    image: Word | None = Field(None, description="The container image. It holds the command's code.")
    volume_claim: Name = Field(
        "roigate-jobs", description="The PersistentVolumeClaim that pods share with the daemon."
    )
    volume_path: PathText = Field(
        "/mnt/roigate-jobs", description="Where the daemon has that claim mounted. Pods get the same path."
    )
    namespace: Name | None = Field(
        None, description="Where Jobs run. The daemon's or the context's if unset."
    )
    context: str | None = Field(None, description="A context of the kubeconfig. The current one if unset.")
    service_account: Name | None = Field(None, description="That of the pod. It gets no token if unset.")
    run_as_user: int | None = Field(
        None, ge=1, lt=2**31, description="A user id in place of the image's. It drops all capabilities too."
    )
    node_selector: dict[str, str] = Field({}, description="Labels that the node must have.")
    tolerations: tuple[Toleration, ...] = Field(
        (), description="Taints that it may have: tables of `key`, `operator`, `value` and `effect`."
    )
    gpu_resource: Word = Field("nvidia.com/gpu", description="The resource under which `gpus` are requested.")
    env: dict[Variable, str] = Field({}, description="Variables for the command. Not for secrets.")
    secrets: tuple[Name, ...] = Field((), description="Secrets whose keys become the command's variables.")
    image_pull_secrets: tuple[Name, ...] = Field((), description="Secrets for a private registry.")
    pod_labels: dict[str, str] = Field({}, description="More labels for the pod.")
    pod_annotations: dict[str, str] = Field({}, description="Annotations for the pod.")
    node_type: Word | None = Field(
        None, description="The EC2 type of node to run on. The job pays for its share of one."
    )
    usd_per_vcpu_hour: Amount | None = Field(
        None, description="In place of `node_type`: a processor's price."
    )
    usd_per_gib_hour: Amount | None = Field(None, description="With it, the price of a GiB of memory.")
    usd_per_gpu_hour: Amount | None = Field(None, description="With it, the price of a GPU.")
    start_timeout: PositiveDuration = Field(
        timedelta(minutes=30), description="How long a pod may wait for a node and its image."
    )
    retries: int = Field(2, ge=0, le=50, description="How many times an evicted job starts again.")

    @property
    def states_its_rates(self) -> bool:
        return self.node_type is None

    @property
    def volume(self) -> Path:
        return Path(self.volume_path)

    @property
    def on_spot(self) -> bool:
        """Only a selector keeps a pod off on-demand nodes. Each provisioner has its own label for that."""
        return any(value.lower() == "spot" for value in self.node_selector.values())

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.image is None:
            raise ValueError('the kubernetes launcher needs an image, such as image = "team/train:1.4"')
        if self.memory_gib is None:
            raise ValueError("the kubernetes launcher needs memory_gib, which the pod requests")
        path = PurePosixPath(self.volume_path)
        if not path.is_absolute() or ".." in path.parts or len(path.parts) < 2:
            raise ValueError("volume_path must be a folder's whole path, such as /mnt/roigate-jobs")
        if own := [name for name in self.env if name.startswith("ROIGATE_")]:
            raise ValueError(f"env.{own[0]}: roigate sets the ROIGATE_ variables itself")
        if own := [name for name in self.pod_labels if name.startswith("roigate/")]:
            raise ValueError(f"pod_labels: roigate sets {own[0]} itself")
        return self

    @model_validator(mode="after")
    def _priced(self) -> Self:
        rates = {"usd_per_vcpu_hour": self.usd_per_vcpu_hour, "usd_per_gib_hour": self.usd_per_gib_hour}
        if self.gpus or self.usd_per_gpu_hour is not None:
            rates["usd_per_gpu_hour"] = self.usd_per_gpu_hour
        unset = [name for name, rate in rates.items() if rate is None]
        if self.node_type is None and unset:
            raise ValueError(f"a pod has no price: set node_type, or {' and '.join(unset)}")
        if self.node_type and len(unset) < len(rates):
            raise ValueError("set node_type or the usd_per_ rates, not both")
        if self.node_type and self.node_selector.get(NODE_TYPE_LABEL, self.node_type) != self.node_type:
            raise ValueError(f"node_selector names another type than node_type: remove {NODE_TYPE_LABEL}")
        return self
