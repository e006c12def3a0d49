"""Each job reads, computes and writes in a worker: a process apart from the node and from other jobs.

A job that crashes or outgrows the memory thus ends alone. The node keeps the keys, the connections and the
records, and loads neither tables nor kernels.

    pool.py      in the node: which job has which worker
    process.py   in the node: starts, calls and kills one worker
    warmer.py    in the node: keeps one ready
    orders.py    what passes between the two
    __main__.py  in the worker: answers the node's calls
    steps.py     in the worker: the job's steps
"""
