"""What each of AWS's errors says about the call that met it."""

from typing import Literal

from roigate.launchers.failures import CallError

Kind = Literal["capacity", "quota", "throttle", "setup", "unknown", "token-used", "token-ended", "missing"]
"""After `unknown`, the call may or may not have taken effect. After any other, this call did nothing."""

_CODES: dict[Kind, str] = {
    "capacity": "InsufficientInstanceCapacity InsufficientCapacity UnfulfillableCapacity Unsupported "
    "InsufficientFreeAddressesInSubnet InsufficientVolumeCapacity SpotMaxPriceTooLow",
    "quota": "MaxSpotInstanceCountExceeded VcpuLimitExceeded InstanceLimitExceeded VolumeLimitExceeded "
    "ResourceLimitExceeded",
    "throttle": "RequestLimitExceeded Throttling ThrottlingException SlowDown TooManyRequestsException",
    "unknown": "RequestTimeout ConflictException",
    "token-used": "IdempotentParameterMismatch",
    "token-ended": "IdempotentInstanceTerminated",
    "missing": "NoSuchKey InvalidRange InvalidInstanceID.NotFound",
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
_DENIALS = ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException", "403")
_HINTS = {
    "NoCredentialsError": "give roigate AWS credentials, such as a role or AWS_PROFILE",
    "NoSuchBucket": "check aws.bucket",
    "InvalidSubnetID.NotFound": "check aws.subnets and aws.region",
    "AuthFailure.ServiceLinkedRoleCreationNotPermitted": "run `aws iam create-service-linked-role "
    "--aws-service-name spot.amazonaws.com` once",
    **dict.fromkeys(_DENIALS, "grant that permission; `roigate check` lists all that are missing"),
}


class AwsError(CallError):
    def __init__(self, action: str, code: str, detail: str, status: int | None) -> None:
        """`status` is that of the reply. Without a reply it is None, or 400 if nothing was sent."""
        self.action, self.code = action, code
        # A capacity error is a 500, so the code comes first.
        self.kind: Kind = _KINDS.get(code) or ("setup" if status and 300 <= status < 500 else "unknown")
        self.denied = code in _DENIALS
        # The encoded part of a denial is a kilobyte that only STS can read.
        self.detail = detail.partition(" Encoded authorization")[0][:500].rstrip(".")
        hint = f": {_HINTS[code]}" if code in _HINTS else ""
        super().__init__(f"{action} failed with {code} ({self.detail}){hint}")

    @property
    def transient(self) -> bool:
        return self.kind in ("throttle", "unknown")
