"""A train command: `train.py DATA.csv` fits the two weeks before ROIGATE_DATA_UNTIL, and registers that."""

import json
import os
import sys
from pathlib import Path

import mlflow
import pandas as pd
from sklearn.linear_model import Ridge

rows = pd.read_csv(sys.argv[1], index_col="id", parse_dates=["time"])
until = pd.Timestamp(os.environ["ROIGATE_DATA_UNTIL"])
recent = rows[rows["time"].between(until - pd.Timedelta(days=14), until, inclusive="left")]

with mlflow.start_run():
    model = Ridge().fit(recent.drop(columns=["time", "target"]), recent["target"])
    logged = mlflow.sklearn.log_model(
        model,
        name="model",
        registered_model_name=os.environ["ROIGATE_MODEL"],
        pip_requirements=["scikit-learn"],
    )

Path(os.environ["ROIGATE_RESULT"]).write_text(json.dumps({"version": logged.registered_model_version}))
