"""fuzzy-intersect: link records of the same entity despite typos, gaps and changed fields."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.options import IdAs, Leaky, Names, Own, ResultTo, TableOptions
from mpcnode.jobs.spec import Disclosure, Job, Shape
from mpcnode.text import quoted

if TYPE_CHECKING:
    from mpcnode.jobs.fuzzy import job as _job
    from mpcnode.jobs.fuzzy import records as _records
    from mpcnode.jobs.fuzzy import sample as _sample
    from mpcnode.jobs.fuzzy import traffic as _traffic
else:
    _job = DeferredModule("mpcnode.jobs.fuzzy.job")
    _records = DeferredModule("mpcnode.jobs.fuzzy.records")
    _sample = DeferredModule("mpcnode.jobs.fuzzy.sample")
    _traffic = DeferredModule("mpcnode.jobs.fuzzy.traffic")

# The keys of the openings.
MATCHES, REVIEW, LINKS, POINTERS, ORDERS = "pairs", "review", "link ids", "pointers", "destinations"
_MASKED = "masked values"

_HEAVIEST = 1000
_REVIEW = Leaky(
    "review",
    "With --review, each side learns which of its unmatched rows resemble one of the other's, and in which "
    "fields. Those can be other people, such as relatives.",
    is_any_value=True,
)
_OPEN_VECTORS = Leaky(
    "open-vectors",
    "With --method open-vectors, one side is handed a vector of every record of the other, matched or not. "
    "It can test any guess against them, and so rebuild most of the records.",
)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return float("nan")


def _read_threshold(value: Any) -> Any:
    if value != "auto" and not 0 < _number(value) <= 1:
        raise ValueError("give auto, or a number above 0 and at most 1, such as 0.8")
    return value if value == "auto" else _number(value)


def _read_weights(value: Any) -> dict[str, float]:
    if isinstance(value, dict):
        pairs = [(str(name), weight) for name, weight in value.items()]
    else:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        pairs = [item.rpartition("=")[::2] for item in text.split(",") if item.strip()]
    for name, weight in pairs:
        if not name.strip() or not 0 <= _number(weight) <= _HEAVIEST:
            raise ValueError(
                f"{quoted(name or weight)} needs a weight from 0 to {_HEAVIEST}, as in surname=2,city=0.5"
            )
    return {name.strip(): _number(weight) for name, weight in pairs}


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


class FuzzyOptions(TableOptions):
    id: Annotated[Names | None, Own()] = Field(None, description="A row label, which takes no part.")
    fields: Annotated[Names | None, Own(explicit=True)] = Field(
        None, description="The columns to compare, such as first+last,dob; all (the default) or none."
    )
    key: Annotated[list[Names], BeforeValidator(_as_list), Own()] = Field(
        [], max_length=16, description="Columns that match exactly. Each --key is a rule, tried in order."
    )
    id_as: IdAs = Field([])
    ignore_case: bool = Field(False, description="Compare each --key after case folding.")
    output: Literal["matches", "ids"] = Field(
        "matches", description="ids adds a link id to every row, and shows nobody a match."
    )
    threshold: Annotated[Literal["auto"] | float, BeforeValidator(_read_threshold)] = Field(
        "auto",
        description="auto decides by each pair's probability. A number is the least cosine similarity.",
    )
    review: Annotated[float | None, _REVIEW] = Field(
        None, ge=0.01, lt=1, description="Also list the unmatched pairs from this probability up."
    )
    weights: Annotated[dict[str, float], BeforeValidator(_read_weights)] = Field(
        {}, description="Field weights for the cosine, such as surname=2,city=0.5. 0 leaves a field out."
    )
    result_to: ResultTo = None
    method: Annotated[Literal["private", "open-vectors"], _OPEN_VECTORS] = Field(
        "private", description="open-vectors is cheaper, but hands one side's vectors to the other."
    )
    encoder: Literal["ngram", "charset"] = Field(
        "ngram", description="charset is for short account names and numbers, and needs --threshold."
    )
    blocking: Literal["auto", "keys", "none"] = Field(
        "auto", description="Compare the pairs that share a key, or all pairs; auto does so for tiny tables."
    )
    assign: Literal["first", "best"] = Field(
        "best", description="For open-vectors: a row takes the first or the most similar free vector."
    )

    @property
    def has_fields(self) -> bool:
        return [name.lower() for name in self.fields or ()] != ["none"]

    @property
    def by_probability(self) -> bool:
        return self.method == "private" and self.threshold == "auto"

    @property
    def measures_weights(self) -> bool:
        return self.has_fields and self.encoder == "ngram" and not self.by_probability

    @model_validator(mode="after")
    def _check_result(self) -> Self:
        if not self.has_fields and not self.key:
            raise ValueError("--fields none leaves nothing to match on, so give a --key")
        if self.id_as and not self.key:
            raise ValueError("--id-as rewrites the columns of --key, so give one")
        if self.method == "open-vectors" and (self.key or self.output == "ids"):
            raise ValueError("--key and --output ids work only with --method private")
        if self.output == "ids" and self.review is not None:
            raise ValueError("--output ids shows nobody a pair, so leave out --review")
        if self.output == "ids" and self.result_to:
            raise ValueError("--output ids gives each side its own link ids, so leave out --result-to")
        if self.review is not None and not (self.by_probability and self.has_fields):
            raise ValueError(
                "--review lists probabilities, so it needs --fields, --threshold auto and private"
            )
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.encoder == "charset" and self.threshold == "auto":
            raise ValueError(
                "--encoder charset cannot tell anagrams apart, so give a --threshold, such as 0.99"
            )
        if self.encoder == "charset" and self.weights:
            raise ValueError("--encoder charset reads all fields as one text, so leave out --weights")
        if self.method == "private" and self.assign == "first":
            raise ValueError("--assign first works only with --method open-vectors, so leave it out")
        if self.method == "open-vectors" and self.blocking == "keys":
            raise ValueError("--method open-vectors compares all pairs, so leave out --blocking")
        return self


def _disclosures(options: FuzzyOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    shown = []
    if options.measures_weights:
        fields = "each field that --weights does not name" if options.weights else "each field"
        what = (
            f"a weight for {fields}: the rounded average of how well it tells each side's own records apart, "
            "or 0 if a side left it empty"
        )
        shown.append(Disclosure("weights", what))
    return shown + (_in_private(options) if options.method == "private" else _openly(options, name, peer))


def _in_private(options: FuzzyOptions) -> list[Disclosure]:
    what = "which of its rows are matched, each with a random pair number, its kind and its score"
    shown = [Disclosure(MATCHES, what, options.result_to)]
    if options.output == "ids":
        shown = [
            Disclosure(LINKS, "a random link id for each of its rows, but no match, nor how many there are")
        ]
    if options.review is not None:
        what = (
            "which of its rows are in an unmatched pair that reaches --review, each with a random pair "
            "number, its probability and how well each field agrees"
        )
        shown.append(Disclosure(REVIEW, what, options.result_to))
    noise = {
        POINTERS: "random pointers to candidates",
        ORDERS: "uniformly random orders of the rows",
        _MASKED: "numbers that are hidden under fresh random masks",
    }
    return shown + [Disclosure(key, what, is_noise=True) for key, what in noise.items()]


def _openly(options: FuzzyOptions, name: str, peer: str) -> list[Disclosure]:
    to = options.result_to
    shown = [
        Disclosure("exact", "which of its rows are matched to an equal record, and their pair numbers", to)
    ]
    if options.threshold == "auto":
        what = "a threshold: the rounded average of what each side finds from its own look-alike records"
        shown.append(Disclosure("threshold", what))
    receiver = to or min(name, peer)
    sender = peer if receiver == name else name
    what = (
        f"a vector of every record of {sender}, matched or not, in file order "
        "and in the clear, from which it can confirm any guessed record and rebuild most"
    )
    similar = (
        "which of its rows are matched by similarity, with their pair numbers and scores, at the price that "
        f"{sender} gives away the vectors of all its records"
    )
    return [*shown, Disclosure("vectors", what, receiver), Disclosure("similar", similar, to)]


JOB: Job[FuzzyOptions, Any] = Job(
    summary="Link records of the same entity despite typos, gaps and changed fields.",
    example="mpc run fuzzy-intersect --input a.csv --peer-input b.csv --id rec_id --out result/",
    options=FuzzyOptions,
    prepare=_records.prepare,
    disclosures=_disclosures,
    traffic=_traffic.traffic,
    run=_job.run,
    sample=_sample.sample,
    tables={"matches.csv": (int, str, float, ...), "review.csv": (int, float, ...)},
)
