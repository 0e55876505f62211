"""The demo's three commands, as a team would write them: `model.py train DAYS`, `score` or `promote`.

The model is linear. Each day's rows are in `data/<date>.json`, and an artifact is a list of weights.
"""

import csv
import json
import os
import sys
from pathlib import Path


def predict(weights: list[float], features: list[float]) -> float:
    return sum(weight * feature for weight, feature in zip(weights, features, strict=True))


def train() -> None:
    import numpy as np

    until = os.environ["ROIGATE_DATA_UNTIL"][:10]
    history = int(sys.argv[2])
    days = sorted(path for path in Path("data").iterdir() if path.stem < until)[-history:]
    rows = [row for day in days for row in json.loads(day.read_text()).values()]
    weights = np.linalg.lstsq([row["x"] for row in rows], [row["y"] for row in rows])[0]
    Path(os.environ["ROIGATE_OUTPUT"], "weights.json").write_text(json.dumps(weights.tolist()))
    print(f"Fitted {len(rows)} rows, from {days[0].stem} to {days[-1].stem}.")


def score() -> None:
    folder = Path(os.environ["ROIGATE_INPUT"])
    versions = json.loads((folder / "versions.json").read_text())
    weights = {
        each["version"]: json.loads(Path(each["artifact"], "weights.json").read_text()) for each in versions
    }
    with (folder / "rows.csv").open(newline="") as file:
        asked = list(csv.DictReader(file))
    days = {
        day: json.loads(Path("data", f"{day}.json").read_text())
        for day in {row["time"][:10] for row in asked}
    }
    with Path(os.environ["ROIGATE_OUTPUT"], "predictions.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("id", "version", "prediction"))
        for row in asked:
            features = days[row["time"][:10]][row["id"]]["x"]
            writer.writerow((row["id"], row["version"], predict(weights[row["version"]], features)))
    print(f"Scored {len(asked)} rows.")


def promote() -> None:
    serving = {"version": os.environ["ROIGATE_VERSION"], "artifact": os.environ["ROIGATE_OUTPUT"]}
    Path("serving.json").write_text(json.dumps(serving))


if __name__ == "__main__":
    {"train": train, "score": score, "promote": promote}[sys.argv[1]]()
