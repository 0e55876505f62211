"""A layer over moto, or over its stand-in, that adds what AWS does and moto does not.

It keeps a clock, honours client tokens, fails on demand, lists instances late, plays each worker's part,
and bills by its own arithmetic.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, inf

from botocore.exceptions import ReadTimeoutError

from tests.infra.template import BUCKET
from tests.launchers.in_memory import client_error

MINUTE = timedelta(minutes=1)
ON_DEMAND = {"m5.large": 0.096, "m6i.large": 0.1, "m5.4xlarge": 0.768}
SPOT = {"us-east-1a": 0.045, "us-east-1b": 0.036, "us-east-1c": 0.06}
"""Of m5.large."""
DISK_AND_ADDRESS_PER_HOUR = 30 * 0.08 / 730 + 0.005
BOOT_MINUTES, LATE_MINUTES, LISTED_MINUTES, QUOTA_MINUTES = 2, 1, 60, 3
FULL = "the quota is in use"
REFUSALS = {
    "throttle": ("RequestLimitExceeded", 503),
    "capacity": ("InsufficientInstanceCapacity", 500),
    "quota": ("VcpuLimitExceeded", 400),
    "denied": ("UnauthorizedOperation", 403),
}


@dataclass(frozen=True)
class Fate:
    """What a worker does: succeed, fail, garble, interrupted, broken, hang, or mute (it never boots)."""

    what: str = "succeed"
    minutes: float = 18
    saved_minutes: float = 0
    hidden_minutes: float = 0
    artifact: str = "weights"
    result: str = ""


@dataclass
class Machine:
    id: str
    request: dict
    tags: dict
    zone: str
    market: str
    fate: Fate
    launched_at: datetime
    script: list
    ended_at: datetime | None = None
    done_at: datetime | None = None
    reason: str = ""

    def usd(self):
        seconds = max(60, ceil((self.ended_at - self.launched_at).total_seconds()))
        rate = SPOT[self.zone] if self.market == "spot" else ON_DEMAND[self.request["InstanceType"]]
        free = self.reason == "Server.SpotInstanceTermination" and seconds < 3600
        return ((0 if free else rate) + DISK_AND_ADDRESS_PER_HOUR) * seconds / 3600


class Cloud:
    def __init__(self, client, now, workers_s3=None):
        """`client(service)` is the layer below."""
        self._client, self.now, self._s3 = client, now, workers_s3 or client("s3")
        self.machines, self.sent, self.calls, self.injected = [], [], Counter(), Counter()
        self.faults, self.fates, self.sold_out = defaultdict(list), [], set()
        """What the next calls and workers meet, and the (zone, market) pairs that have no capacity."""
        self.quotas = {}
        """How many workers each market allows at once."""
        self._tokens, self._late, self._written = {}, [], {}
        subnets = client("ec2").describe_subnets()["Subnets"]
        self._zones = {each["SubnetId"]: each["AvailabilityZone"] for each in subnets}

    def step(self, name):
        """Called before and after each call and each write to the ledger. A schedule can crash here."""

    def next_fault(self, operation):
        return self.faults[operation].pop(0) if self.faults[operation] else None

    def next_fate(self, market):
        return self.fates.pop(0) if self.fates else Fate()

    def connect(self, service, region, repeat):
        return _Client(self, service)

    def standing(self):
        return [machine for machine in self.machines if machine.ended_at is None]

    def wait(self, minutes):
        until = self.now + minutes * MINUTE
        while self._late and self._late[0][0] <= until:
            self.now, request = self._late.pop(0)
            if self._token_key(request) not in self._tokens or not self._tokens[self._token_key(request)][1]:
                self._launch(request)
        self.now = until
        for machine in self.standing():
            while machine.script and machine.script[0][0] <= until:
                at, event = machine.script.pop(0)
                if isinstance(event, str):
                    machine.ended_at, machine.reason, machine.script = at, event, []
                else:
                    self._report(machine, at, event)

    def call(self, service, operation, arguments):
        self.step(f"before {operation}")
        self.calls[operation] += 1
        fault = self.next_fault(operation)
        if fault:
            self.injected[fault] += 1
        if operation == "run_instances":
            self.sent.append(arguments)
            return self._run_instances(arguments, fault)
        self._refuse(fault)
        below = getattr(self._client(service), operation)
        reply = getattr(self, f"_{operation}", lambda below, **given: below(**given))(below, **arguments)
        if fault == "missed":
            reply = {"Reservations": []}
        return self._answer(operation, reply, fault)

    def _refuse(self, fault):
        if fault == "lost-request":
            raise ReadTimeoutError(endpoint_url="the cloud")
        if fault in REFUSALS:
            raise client_error(*REFUSALS[fault])

    def _answer(self, operation, reply, fault):
        self.step(f"after {operation}")
        if fault == "lost-reply":
            raise ReadTimeoutError(endpoint_url="the cloud")
        if fault == "server-error":
            raise client_error("InternalError", 500)
        return reply

    def quota_is_full(self, market, workers):
        """A worker counts for a little while after it has ended."""
        since = self.now - QUOTA_MINUTES * MINUTE
        counted = sum(each.ended_at is None or each.ended_at > since for each in workers)
        full = counted >= self.quotas.get(market, inf)
        self.injected["quota filled by our workers"] += full
        return full

    def _token_key(self, request):
        return request["ClientToken"], self._zones[request["SubnetId"]]

    def _run_instances(self, request, fault):
        if fault == "late":
            self._late.append((self.now + LATE_MINUTES * MINUTE, request))
            self._refuse("lost-request")
        if fault not in ("capacity", "quota"):
            self._refuse(fault)
        first, launch = self._tokens.setdefault(self._token_key(request), (request, None))
        if json.dumps(first, sort_keys=True) != json.dumps(request, sort_keys=True):
            raise client_error("IdempotentParameterMismatch")
        if launch is None:
            market = "spot" if "InstanceMarketOptions" in request else "on-demand"
            if (self._zones[request["SubnetId"]], market) in self.sold_out:
                self.injected[fault := "capacity"] += 1
            self._refuse(fault)
            if self.quota_is_full(market, [each for each in self.machines if each.market == market]):
                raise client_error(
                    "MaxSpotInstanceCountExceeded" if market == "spot" else "VcpuLimitExceeded", message=FULL
                )
            launch = self._launch(request)
        elif launch[0].ended_at:
            raise client_error("IdempotentInstanceTerminated")
        return self._answer("run_instances", {"Instances": [self._described(*launch)]}, fault)

    def _launch(self, request):
        described = self._client("ec2").run_instances(**request)["Instances"][0]
        market = "spot" if "InstanceMarketOptions" in request else "on-demand"
        fate = self.next_fate(market)
        self.injected[f"worker: {fate.what}"] += 1
        self.injected["listed late"] += fate.hidden_minutes > 0
        machine = Machine(
            id=described["InstanceId"],
            request=request,
            tags={tag["Key"]: tag["Value"] for tag in request["TagSpecifications"][0]["Tags"]},
            zone=self._zones[request["SubnetId"]],
            market=market,
            fate=fate,
            launched_at=self.now,
            script=[(self.now + at * MINUTE, event) for at, event in _script(fate, _told(request))],
        )
        self.machines.append(machine)
        self._tokens[self._token_key(request)] = request, (machine, described)
        return machine, described

    def _report(self, machine, at, report):
        told = _told(machine.request)
        key = f"results/{told['order'].rpartition('/')[2]}/{told['attempt']}/report.json"
        self._s3.put_object(Bucket=BUCKET, Key=key, Body=json.dumps(report).encode())
        self._written[key] = at
        if report["done"]:
            machine.done_at = at

    def _listed(self, instance_id):
        machine = next((each for each in self.machines if each.id == instance_id), None)
        if machine is None or self.now < machine.launched_at + machine.fate.hidden_minutes * MINUTE:
            return None
        return None if machine.ended_at and self.now > machine.ended_at + LISTED_MINUTES * MINUTE else machine

    def _described(self, machine, described):
        # AWS dates what it or a caller did, but not a power-off from within.
        dated = machine.ended_at and machine.reason != "Client.InstanceInitiatedShutdown"
        return described | {
            "LaunchTime": machine.launched_at,
            "State": {"Name": "terminated" if machine.ended_at else "running"},
            "StateReason": {"Code": machine.reason},
            "StateTransitionReason": f"Ended ({machine.ended_at:%Y-%m-%d %H:%M:%S} GMT)" if dated else "",
        }

    def _describe_instances(self, below, Filters):
        states = next((each["Values"] for each in Filters if each["Name"] == "instance-state-name"), None)
        reply = below(Filters=[each for each in Filters if each["Name"] != "instance-state-name"])
        listed = [
            self._described(machine, each)
            for reservation in reply["Reservations"]
            for each in reservation["Instances"]
            if (machine := self._listed(each["InstanceId"]))
        ]
        return {
            "Reservations": [{"Instances": [i for i in listed if not states or i["State"]["Name"] in states]}]
        }

    def _terminate_instances(self, below, InstanceIds):
        (machine,) = map(self._listed, InstanceIds)
        if machine is None:
            raise client_error("InvalidInstanceID.NotFound")
        if machine.ended_at is None:
            machine.ended_at, machine.reason = self.now, "Client.UserInitiatedShutdown"
        return below(InstanceIds=InstanceIds)

    def _get_object(self, below, **arguments):
        return below(**arguments) | {"LastModified": self._written.get(arguments["Key"], self.now)}


class _Client:
    def __init__(self, cloud, service):
        self._cloud, self._service = cloud, service

    def __getattr__(self, operation):
        return lambda **arguments: self._cloud.call(self._service, operation, arguments)


def _told(request):
    return dict(re.findall(r"^(order|attempt|minutes)=(.*)$", request["UserData"], re.MULTILINE))


def _script(fate, told):
    """Pairs of minutes since the launch and a report, or the reason for which the instance ends."""
    if fate.what == "mute":
        return []
    end, off = BOOT_MINUTES + fate.minutes, "Client.InstanceInitiatedShutdown"
    running = {"started": True, "done": False, "resumed": told["attempt"] != "1"}
    done = running | {"done": True, "seconds": fate.minutes * 60, "peak_gib": 1.5}
    events = [(BOOT_MINUTES, running), (1 + int(told["minutes"]), off)]
    if fate.saved_minutes:
        saved = running | {"saved_seconds": fate.saved_minutes * 60}
        events.append((BOOT_MINUTES + fate.saved_minutes, saved))
    events += {
        "succeed": [
            (end, done | {"error": "", "result": fate.result, "empty": not fate.artifact}),
            (end + 0.25, off),
        ],
        "fail": [(end, done | {"error": "exit status 3"}), (end + 0.25, off)],
        "garble": [(end, done | {"seconds": -4, "error": ""}), (end + 0.25, off)],
        "interrupted": [(end, "Server.SpotInstanceTermination")],
        "broken": [(end, "Server.InternalError")],
        "hang": [],
    }[fate.what]
    return sorted(events, key=lambda event: event[0])
