"""A policy's answers for one part of a table, each with the account of the rows that it referred."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import polars as pl

from upstep.files.part import Part
from upstep.people.referrals import Referrals
from upstep.policy.advice import Advice, AdviceOptions, advise, read_applicants
from upstep.policy.flipsets import advice_frame, count_statuses
from upstep.policy.game import Game

T = TypeVar("T")


def strictly(results: Iterable[tuple[T, Referrals]]) -> list[T]:
    """Gather answers that have no place for a row's problem."""
    answers, accounts = zip(*results, strict=True)
    total = sum(accounts[1:], accounts[0])
    total.stop_if_unreadable()
    total.announce()
    return list(answers)


def part_scores(game: Game, part: Part) -> tuple[np.ndarray, Referrals]:
    people = game.encoder(part)
    return game.scores(people), people.referrals


def part_approvals(game: Game, part: Part) -> tuple[np.ndarray, Referrals]:
    scores, referrals = part_scores(game, part)
    return scores >= 0, referrals


def part_advice(game: Game, options: AdviceOptions, part: Part) -> tuple[Advice, Referrals]:
    result = advise(game, options, read_applicants(game, options, part))
    return result, result.referrals


def part_advice_frame(
    game: Game, options: AdviceOptions, part: Part
) -> tuple[tuple[pl.DataFrame, np.ndarray], Referrals]:
    result, referrals = part_advice(game, options, part)
    return (advice_frame(game, result), count_statuses(result)), referrals
