"""The keys of a job that runs as a SageMaker pipeline."""

import re
from string import Template
from typing import Self

from pydantic import Field, model_validator

from roigate.domain.settings.fields import Amount
from roigate.domain.settings.job import JobSettings, ScoreSettings, Word
from roigate.launchers.masking import secret_values

PIPELINE_VARIABLES = frozenset(
    f"ROIGATE_{name}"
    for name in (
        "MODEL",
        "VERSION",
        "RECIPE",
        "OUTPUT",
        "RESULT",
        "INPUT",
        "PREVIOUS",
        "PREVIOUS_VERSION",
        "DATA_UNTIL",
    )
)


class SageMakerSettings(JobSettings):
    pipeline: Word | None = Field(None, description="The name of the pipeline to start.")
    parameters: dict[str, str | int | float | bool] = Field(
        {}, description="Its parameters. Values may hold `$ROIGATE_VERSION` and the like."
    )
    usd_per_hour: Amount | None = Field(None, description="What the pipeline costs as it runs.")

    @property
    def pipeline_variables(self) -> set[str]:
        """Those that `parameters` use."""
        return {name for value in self.parameters.values() for name in Template(str(value)).get_identifiers()}

    @property
    def secrets(self) -> set[str]:
        """The values of parameters that are named like a secret, such as `DbPassword`."""
        words = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name): str(v) for name, v in self.parameters.items()}
        return secret_values(words)

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if self.pipeline is None:
            raise ValueError('the sagemaker launcher needs a pipeline, such as pipeline = "train-demand"')
        if self.usd_per_hour is None and not self.extra_usd:
            raise ValueError("a pipeline has no list price: set usd_per_hour, or extra_usd for a whole run")
        for name, value in self.parameters.items():
            for variable in Template(str(value)).get_identifiers():
                if variable.startswith("ROIGATE") and variable not in PIPELINE_VARIABLES:
                    known = ", ".join(sorted(PIPELINE_VARIABLES))
                    raise ValueError(f"parameters.{name}: there is no ${variable}; use one of {known}")
        if isinstance(self, ScoreSettings) and "ROIGATE_OUTPUT" not in self.pipeline_variables:
            raise ValueError("a score pipeline must be told where to write: give a parameter $ROIGATE_OUTPUT")
        return self
