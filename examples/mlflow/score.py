"""A score command: `score.py DATA.csv` answers each pair of id and version in rows.csv."""

import os
import sys
from pathlib import Path

import mlflow
import pandas as pd

features = pd.read_csv(sys.argv[1], index_col="id").drop(columns=["time", "target"])
asked = pd.read_csv(Path(os.environ["ROIGATE_INPUT"], "rows.csv"))

for version, rows in asked.groupby("version"):
    model = mlflow.sklearn.load_model(f"models:/{os.environ['ROIGATE_MODEL']}/{version}")
    asked.loc[rows.index, "prediction"] = model.predict(features.loc[rows["id"]])

asked.drop(columns="time").to_csv(Path(os.environ["ROIGATE_OUTPUT"], "predictions.csv"), index=False)
