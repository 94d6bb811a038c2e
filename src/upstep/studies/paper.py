"""The experiments of Chen, Wang and Liu, on many random splits. λ is Eq. 4's, which is twice Eq. 2's."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

import numpy as np
import polars as pl

from upstep import progress
from upstep.errors import DataError, UpstepError
from upstep.people.encode import Encoder, People, take
from upstep.people.partitions import Kept, open_labelled
from upstep.people.population import join, summarise
from upstep.policy.policy import Policy
from upstep.spec import Spec
from upstep.studies import printed
from upstep.studies.reproduction import Example, Reproduction
from upstep.training.fit import train
from upstep.training.settings import Settings

PER_CLASS, TEST_SHARE = 10_000, 0.2
SWEEP = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2)
RULES = sorted(  # λ and η
    {(weight, 0) for weight in SWEEP} | {(weight, eta) for weight in (0, 1) for eta in printed.TABLE_1}
)
UNACTIONABLE = (
    "Married",
    "Single",
    "Age_lt_25",
    "Age_in_25_to_40",
    "Age_in_40_to_59",
    "Age_geq_60",
    "HistoryOfOverduePayments",
)
EDUCATION = 0  # its column


def paper_spec() -> Spec:
    """Return the roles of Table 2. The paper's costs are upstep's defaults."""
    features = {name: {"role": role, "direction": "any"} for name, (role, *_) in printed.TABLE_2.items()}
    features["EducationLevel"]["direction"] = "up"
    features |= {name: {"role": "unactionable"} for name in UNACTIONABLE}
    return Spec.model_validate({"label": "NoDefaultNextMonth", "favorable": 1, "features": features})


def reproduce(data: str | PathLike[str], splits: int) -> Reproduction:
    """Train and judge every rule on each split. Split `i` is drawn with the seed `i`."""
    if splits < 2:
        raise UpstepError(f"a spread needs at least 2 splits, not {splits}.")
    spec = paper_spec()
    parts = open_labelled(data, None, None, spec).map(lambda part: Encoder(spec).admit(part, labelled=True))
    people, trials = join(list(parts)), []
    with progress.task("Reproducing the paper", splits) as advance:
        for seed in range(splits):
            trials.append(_Trial.run(spec, people, seed))
            advance(1)
    runs = pl.DataFrame([run for trial in trials for run in trial.figures()])
    examples = [example for trial in trials for example in trial.examples()]
    if not examples:
        raise DataError("nobody like the paper's person moves in this table. Is it the Credit table?")
    return Reproduction(runs, min(examples, key=lambda own: own.moved[0][EDUCATION]))


@dataclass(frozen=True)
class _Trial:
    """One split: its held-out people, and the rule for each λ and η."""

    seed: int
    test: People
    policies: dict[tuple[float, int], Policy]

    @classmethod
    def run(cls, spec: Spec, people: People, seed: int) -> "_Trial":
        training, test = _split_then_resample(people, np.random.default_rng(seed))
        population, policies = summarise(Kept([training]), spec), {}
        for weight, eta in RULES:
            settings = Settings(recourse_weight=weight / 2, response="ideal", direction_penalty=eta)
            policies[weight, eta] = train(population, settings).policy
        return cls(seed, test, policies)

    def figures(self) -> Iterator[dict[str, float]]:
        values, favorable = self.test.values, self.test.favorable
        for (weight, eta), policy in self.policies.items():
            judged, halved = (policy.evaluate(values, favorable, budget=budget) for budget in (2, 1))
            yield {
                "seed": self.seed,
                "recourse_weight": float(weight),
                "eta": eta,
                "accuracy": judged.accuracy,
                "recourse": judged.recourse_fraction,
                "objective": judged.objective,
                "accuracy_at_budget_1": halved.accuracy,
                "recourse_at_budget_1": halved.recourse_fraction,
                "lowering": float(np.mean(policy.respond(values)[:, EDUCATION] < values[:, EDUCATION])),
            }

    def examples(self) -> Iterator[Example]:
        """Of the people like the paper's who move under both of Table 2's rules, yield who ends lowest."""
        level = printed.TABLE_2["EducationLevel"][1]
        people = self.test.values[~self.test.favorable & (self.test.values[:, EDUCATION] == level)]
        policies = [self.policies[1, eta] for eta in printed.TABLE_2_ETAS]
        moved = np.array([policy.respond(people) for policy in policies])
        if len(movers := np.flatnonzero((moved != people).any(axis=2).all(axis=0))):
            row = movers[moved[0, movers, EDUCATION].argmin()]
            costs = policies[0].game.referee.cost(people[[row, row]], moved[:, row])
            yield Example(self.seed, people[row], moved[:, row], costs)


def _split_then_resample(people: People, random: np.random.Generator) -> tuple[People, People]:
    sides: tuple[list[np.ndarray], list[np.ndarray]] = [], []
    for label in (False, True):
        rows = random.permutation(np.flatnonzero(people.favorable == label))
        if len(rows) < 10:
            raise DataError("the table has too few rows of one class to be the Credit table.")
        held = round(TEST_SHARE * len(rows))
        sides[0].append(random.choice(rows[held:], round((1 - TEST_SHARE) * PER_CLASS)))
        sides[1].append(random.choice(rows[:held], round(TEST_SHARE * PER_CLASS)))
    return take(people, np.concatenate(sides[0])), take(people, np.concatenate(sides[1]))
