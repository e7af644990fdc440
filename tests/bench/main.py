"""Measures a build. Gateways get the last core, and the load and the mock provider the first."""

import argparse
import os
import resource

import balancing
import compare
import figures
import report
import search
import stress
import train
from gateways import mock_provider

parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
kinds = ["compare", "features", "scale", "routing", "report", "search", "flood", "soak", "train"]
parser.add_argument("what", nargs="?", default="compare", choices=kinds)
parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of this many")
parser.add_argument("--baseline", help="the full path of another build of Waypost, for `compare`")
parser.add_argument("--minutes", type=float, default=20, help="of the soak")
options = parser.parse_args()

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
os.sched_setaffinity(0, {0})
with mock_provider():
    match options.what:
        case "compare":
            compare.run(options.rounds, options.baseline)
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
        case "train":
            train.run()
