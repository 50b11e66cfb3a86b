"""The inference of `fwfm init` on large CSV files. Copy this file to time an older release."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import fwfm_keras as fk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows, random = parser.parse_args().rows, np.random.default_rng(0)
    plain = fk.data.generate_clicks(rows)
    varied = plain.assign(
        row=[f"{n:x}" for n in random.integers(2**60, size=rows)],
        ts=1_700_000_000 + np.sort(random.integers(3_000_000, size=rows)),
        visitor=random.integers(300_000, size=rows),
        score=random.random(rows).round(6),
    )
    fk.config.infer(varied[:1000], "click")  # This loads the libraries.
    with tempfile.TemporaryDirectory() as folder:
        for name, log in {"10 columns": plain, "and 4 of many values": varied}.items():
            log.to_csv(path := Path(folder, "log.csv"), index=False)
            runs = []
            for _ in range(3):
                clock, cpu = time.perf_counter(), time.process_time()
                fk.config.infer(path, "click")
                runs.append((time.perf_counter() - clock, time.process_time() - cpu))
            print("{}: {:.2f} s, {:.2f} CPU seconds".format(name, *np.median(runs, axis=0)))


if __name__ == "__main__":
    main()
