"""`python -m tests.support.swap_job.launcher HOME [VERSION]` serves a node that also knows the job `swap`."""

import sys

if __name__ == "__main__":
    from mpcnode.jobs.registry import JOBS
    from mpcnode.node.peers import session

    JOBS["swap"] = "tests.support.swap_job"
    if sys.argv[2:]:
        session.VERSION = sys.argv.pop()

    from mpcnode.node.__main__ import main

    main()
