"""Times default fits of whichever fastsom is on the path: ``python release.py FOLDER``.

Each line of the input names a data file in the folder, an estimator and its parameters. The answer
is a line with the seconds and both errors.
"""

import json
import sys
import time
from pathlib import Path

import joblib

import fastsom

if __name__ == "__main__":
    for line in sys.stdin:
        file, name, params = json.loads(line)
        X, y = joblib.load(Path(sys.argv[1], file))
        model, start = getattr(fastsom, name)(**params), time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start
        errors = model.quantization_error(X), model.topographic_error(X)
        print(json.dumps([seconds, *errors]), flush=True)
