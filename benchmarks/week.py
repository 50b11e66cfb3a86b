"""A week of nightly runs with default gates, two of them on spoiled logs.

python -m benchmarks.week [--rows 30000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.nightly import Site

SHUFFLED_DAY, BLANK_DAY = 2, 4
REFUSED = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    with tempfile.TemporaryDirectory() as folder:
        site, codes = Site(Path(folder), parser.parse_args().rows), []
        for day in range(7):
            log = site.next_day()
            if day == SHUFFLED_DAY:
                log["click"] = log["click"].sample(frac=1, random_state=0).to_numpy()
            if day == BLANK_DAY:
                log["site"] = ""
            name = site.deliver(log)
            code, text = site.call()
            codes.append(code)
            print(f"== {name}: exit code {code}\n{text}", flush=True)
        print(site.call("status")[1])
        expected = [REFUSED * (day in (SHUFFLED_DAY, BLANK_DAY)) for day in range(7)]
        if codes != expected or len(site.versions()) != 5:
            sys.exit(f"Expected the exit codes {expected} and five versions.")


if __name__ == "__main__":
    main()
