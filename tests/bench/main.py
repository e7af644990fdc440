"""Measures the release build. Gateways get the last core, and the load and the mock provider the first."""

import argparse
import os
import resource

import balancing
import figures
import report
import search
import stress
from gateways import BENCH, MOCK_PORT, running

parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
kinds = ["compare", "features", "scale", "routing", "report", "search", "flood", "soak"]
parser.add_argument("what", nargs="?", default="compare", choices=kinds)
parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of this many")
parser.add_argument("--minutes", type=float, default=20, help="of the soak")
options = parser.parse_args()

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
os.sched_setaffinity(0, {0})
with running([BENCH, "upstream", "--port", MOCK_PORT], core=0):
    match options.what:
        case "compare":
            figures.compare(options.rounds)
        case "features":
            figures.features(options.rounds)
        case "scale":
            figures.scale()
        case "routing":
            balancing.table(options.rounds)
        case "report":
            report.usage(options.rounds)
        case "search":
            search.requests(options.rounds)
        case "flood":
            stress.flood()
        case "soak":
            stress.soak(options.minutes)
