"""`python -m mpcnode.node HOME` serves a node. Trial runs start their two nodes this way."""

import argparse
import sys
from pathlib import Path

from mpcnode.errors import MpcError
from mpcnode.node.process import serve, serve_trial
from mpcnode.tables.spill import forbid_spilling


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--trial", metavar="JOB", help="serve this job until standard input closes")
    parser.add_argument("--warm", action="store_true", help="in a trial, warm the job's kernels first")
    arguments = parser.parse_args()
    forbid_spilling()
    try:
        if arguments.trial:
            serve_trial(arguments.home, arguments.trial, arguments.warm)
        serve(arguments.home)
    except MpcError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
