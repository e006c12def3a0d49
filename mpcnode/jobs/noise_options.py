"""The options of every job whose figures carry noise, and what its disclosures and budget say of them."""

import math
from typing import Any

from pydantic import Field

from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.spec import Prepared, Spending

FINGERPRINT = "fingerprint"  # the key in `Shape.public`, for a job whose noise can repeat


class NoiseOptions(JobOptions):
    epsilon: float = Field(
        3.0, ge=0.01, le=10, description="The run's differential privacy; a smaller ε means more noise."
    )
    exact: bool = Field(False, description="Add no noise. The figures can then show single rows.")

    def qualified(self, what: str) -> str:
        """A disclosure's phrase, with how far the figure is blurred."""
        if self.exact:
            return f"{what}; with no noise (--exact), this can show single rows"
        return f"{what}; under noise with ε = {self.epsilon:g}"


def spending(options: NoiseOptions, prepared: Prepared[Any]) -> Spending:
    """For `Job.spending`."""
    if options.exact:
        return Spending(math.inf)
    fingerprint = prepared.shape.public.get(FINGERPRINT)
    return Spending(options.epsilon, fingerprint if isinstance(fingerprint, str) else None)
