"""Decisions, with the principal reasons for each denial."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from upstep.errors import DataError, UpstepError
from upstep.files.part import Part
from upstep.models.reasons import MOST_REASONS, rank_reasons
from upstep.people.partitions import Partitions
from upstep.people.referrals import Referrals
from upstep.policy.advice import AdviceOptions, advise, read_applicants
from upstep.policy.flipsets import Flipset, Flipsets, decoded, named, with_identity
from upstep.policy.game import Game
from upstep.spec import Level, Spec, show

DECISIONS = ("approve", "deny", "refer")


def decision_frame(game: Game, typical: np.ndarray | None, part: Part) -> tuple[pl.DataFrame, Referrals]:
    spec, people = game.spec, game.encoder(part)
    scores = game.scores(people)
    columns = {"approved": pl.Series(scores >= 0), "score": pl.Series(scores, nan_to_null=True)}
    if typical is not None:
        reasons = np.full((MOST_REASONS, len(people)), len(typical), np.uint32)
        denied = np.flatnonzero(scores < 0)
        for start in range(0, len(denied), 8192):
            rows = denied[start : start + 8192]
            reasons[:, rows] = rank_reasons(game.model, typical, people.values[rows])[0]
        columns |= {f"reason_{rank}": named(spec.names(), codes) for rank, codes in enumerate(reasons, 1)}
    columns["decision"] = named(DECISIONS, _decision_codes(scores))
    columns["problem"] = people.problems.column(len(people))
    return with_identity(columns, people.row_numbers, people.ids, spec.id), people.referrals


def _decision_codes(scores: np.ndarray) -> np.ndarray:
    return (scores < 0) + 2 * np.isnan(scores).view(np.uint8)


@dataclass(frozen=True)
class Reason:
    """A feature on which a person scores below the applicants they are compared with."""

    feature: str
    value: Level | None
    shortfall: float
    actionable: bool

    def __str__(self) -> str:
        fixed = "" if self.actionable else ", which cannot be changed"
        return f"{self.feature} is {show(self.value)}{fixed} ({self.shortfall:.3g} short)"


@dataclass(frozen=True, repr=False)
class Explanation:
    """One person's decision, reasons and options."""

    decision: str  # "approve", "deny" or "refer"
    score: float  # NaN if referred
    reasons: tuple[Reason, ...]
    compared_with: str
    flipset: Flipset
    has_bad_value: bool  # referred for a cell, and not by a knock-out rule

    @property
    def approved(self) -> bool:
        return self.decision == "approve"

    @property
    def problem(self) -> str | None:
        """Why the person is referred."""
        return self.flipset.problem

    def __repr__(self) -> str:
        who = f"Row {self.flipset.row}" + ("" if self.flipset.id is None else f" (ID {self.flipset.id})")
        if self.problem is not None:
            return f"{who} is referred, and has no score. {self.problem}"
        decision = "approved" if self.approved else "denied"
        lines = [f"{who} is {decision}: the score is {self.score:.3g}, and approval needs 0."]
        if self.reasons:
            lines += ["", f"Principal reasons, compared with {self.compared_with}:"]
            lines += [f"  {rank}. {reason}" for rank, reason in enumerate(self.reasons, 1)]
        if self.flipset.plans:
            lines += ["", f"{'Any one of these' if len(self.flipset.plans) > 1 else 'This'} wins approval:"]
            lines += [f"  {rank}. {plan}" for rank, plan in enumerate(self.flipset.plans, 1)]
        elif not self.approved:
            lines += ["", str(self.flipset)]
        return "\n".join(lines)


def find_person(table: Partitions[Part], spec: Spec, row: int | None, identity: object) -> Part:
    """Return the one row with this number or ID. With neither, the table must have only one."""
    if row is not None and identity is not None:
        raise UpstepError("pick the person by row or by ID, not both.")

    def matches(part: Part) -> list[Part]:
        places = np.arange(part.rows)
        if row is not None:
            places = places[places == row - part.first_row]
        elif identity is not None:
            cells = (
                part.text(str(spec.id)).cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1")
            )
            places = np.flatnonzero(cells.eq_missing(show(identity).strip()))
        return [part.slice(int(place), 1) for place in places[:2]]

    found = [person for people in table.map(matches) for person in people]
    if len(found) == 1:
        return found[0]
    if row is not None:
        raise DataError(f"the table has no row {row}. Rows count from 0, below the header.")
    if identity is None:
        raise UpstepError("say which person to explain, with --row or --id.")
    rows = f"rows {found[0].first_row} and {found[1].first_row} both have" if found else "no row has"
    raise DataError(f"{rows} the {spec.id} {identity!r}.")


def explain_person(
    game: Game, typical: np.ndarray | None, method: str, options: AdviceOptions, person: Part
) -> Explanation:
    applicant = read_applicants(game, options, person)
    advice, values = advise(game, options, applicant), applicant.people.values
    score = float(game.scores(applicant.people)[0])
    reasons = []
    if score < 0 and typical is not None:
        for (column,), (size,) in zip(*rank_reasons(game.model, typical, values), strict=True):
            if size > 0:
                name, feature = game.spec.names()[column], game.features[column]
                reasons.append(
                    Reason(
                        name,
                        decoded(feature, values[0, column]),
                        float(size),
                        column in game.changeable["all"],
                    )
                )
    peers = "applicants just above the cutoff" if method == "cutoff" else "all applicants"
    decision, flipset = DECISIONS[_decision_codes(np.array([score]))[0]], Flipsets(game, [advice])[-1]
    return Explanation(decision, score, tuple(reasons), peers, flipset, advice.referrals.bad_values > 0)
