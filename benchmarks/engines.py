"""The pipeline on each Beam runner that one machine can host. All must push the same model.

    unshare --map-root-user --net python -m benchmarks.engines

Beam's workers listen on every interface with no password, hence the network namespace. Dask needs
`pip install "apache-beam[dask]"`.
"""

import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.nightly import Site
from fwfm_keras import serving

ENGINES = {
    "one process": [],
    "two processes": ["--direct_running_mode=multi_processing", "--direct_num_workers=2"],
    "Dask": ["--runner=apache_beam.runners.dask.dask_runner.DaskRunner"],
}


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    scores = []
    for name, arguments in ENGINES.items():
        with tempfile.TemporaryDirectory() as folder:
            site = Site(Path(folder), 100_000, pipeline={"beam_args": arguments, "readers": 2})
            site.deliver(site.next_day())
            code, text = site.call()
            print(f"== {name}: exit code {code}\n{text}", flush=True)
            if code:
                sys.exit(code)
            scores.append(serving.load(site.served).predict(site.next_day()[:1000]))
    gap = np.ptp(scores, axis=0).max()
    print(f"The largest gap between their scores is {gap:.1e}.")
    sys.exit(int(gap > 1e-6))


if __name__ == "__main__":
    main()
