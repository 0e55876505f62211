"""The real control loop, ledger and AWS launchers, on a `Cloud` and its clock."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import count

from roigate.config.load import load_config
from roigate.control.tick import tick
from roigate.launchers.aws.artifacts import Artifacts
from roigate.operations.requests import request_retrain
from roigate.wiring.app import App
from roigate.wiring.launchers import make_launcher
from roigate_pricing import FixedPrices, builtin_prices
from tests.infra.template import BUCKET
from tests.launchers.cloud import ON_DEMAND, SPOT

PRICES = replace(builtin_prices("us-east-1"), on_demand=ON_DEMAND, spot={"m5.large": SPOT})


def config_text(*trains, monthly_usd=50, max_workers=4, dry_run=False, more=""):
    """One model for each text in `trains`: demand, then m1, m2 and so on."""
    text = f"""
dry_run = {str(dry_run).lower()}
{more}
[budget]
monthly_usd = {monthly_usd}
max_workers = {max_workers}
[aws]
prices = "builtin"
bucket = "{BUCKET}"
instance_profile = "worker"
[defaults]
loss_value = 2.5
policy = "never"
[defaults.train]
launcher = "ec2"
command = ["python", "train.py"]
memory_gib = 8
timeout = "40m"
"""
    names = ["demand", *(f"m{number}" for number in range(1, len(trains)))]
    return text + "".join(
        f"[models.{name}.train]\n{train}\n" for name, train in zip(names, trains, strict=True)
    )


def artifacts(config):
    return Artifacts.of(config.aws.region, config.work_folder)


def prepare_account(server):
    """What the stack would have made."""
    server.client("s3").create_bucket(Bucket=BUCKET)
    server.client("iam").create_instance_profile(InstanceProfileName="worker")


class SteppedLedger:
    """Tells the cloud of each write, so that a schedule can strike on either side of it."""

    def __init__(self, ledger, cloud):
        self._ledger, self._cloud = ledger, cloud

    def __getattr__(self, name):
        return getattr(self._ledger, name)

    @contextmanager
    def write(self):
        self._cloud.step("before a write")
        with self._ledger.write() as tx:
            yield tx
        self._cloud.step("after a write")


class Fleet:
    def __init__(self, folder, text, cloud, ledger=None):
        self.folder, self.cloud, self.ledger = folder, cloud, ledger
        self.prices, self.connect = FixedPrices(PRICES), cloud.connect
        self._job_ids = (f"job{number:04}" for number in count(1))
        self.configure(text)

    def configure(self, text):
        (self.folder / "roigate.toml").write_text(text)
        self.app = App(load_config(self.folder / "roigate.toml"), self.cloud.now, self.ledger)
        self.ledger = self.app.ledger
        self.controller = self.start()

    def start(self):
        """A controller that knows nothing but the ledger."""
        config, ledger = self.app.config, SteppedLedger(self.ledger, self.cloud)
        launcher = cache(lambda name: make_launcher(name, config, ledger, lambda: self.prices, self.connect))
        return replace(
            self.app.controller, ledger=ledger, launcher=launcher, new_job_id=lambda: next(self._job_ids)
        )

    def request(self, model="demand"):
        request_retrain(self.app, model, self.cloud.now)

    def tick(self, minutes=0):
        self.cloud.wait(minutes)
        return tick(self.controller, self.cloud.now)

    def retrain(self, model="demand", minutes=2):
        """Ask for a job, and tick until it has an outcome."""
        self.request(model)
        self.tick()
        return self.finish(minutes)

    def finish(self, minutes=2):
        for _ in range(1_000):
            if not self.tick(minutes).running:
                return self.jobs()[-1]
        raise AssertionError("a job has no outcome")

    def jobs(self):
        with self.ledger.read() as tx:
            return tx.jobs.all()

    def alerts(self):
        with self.ledger.read() as tx:
            return {each.kind: each.message for each in tx.incidents.open()}
