"""What a job's lanes run on: threads or Ray, with kernels loaded in advance."""
