"""Who answers a published rule: some people never move, and the rest differ in what they will spend."""

from typing import NamedTuple

Kinds = tuple[tuple[float, float], ...]  # each kind's share of people and its budget, lowest budget first


class Responders(NamedTuple):
    """A `share` of people respond: a third each with the usual budget, `spread` times less, and more."""

    share: float
    spread: float

    @property
    def kinds(self) -> Kinds:
        """The kinds, with each budget as a multiple of the usual one."""
        return self.at(1.0)

    def at(self, budget: float) -> Kinds:
        """Return the kinds around a usual budget, merging those that spend alike."""
        budgets = sorted({budget / self.spread, budget, budget * self.spread})
        shares = {0.0: 1 - self.share}
        for own in budgets:
            shares[own] = shares.get(own, 0) + self.share / len(budgets)
        return tuple((float(share), float(own)) for own, share in shares.items() if share)

    def title(self, response: str, budget: float) -> str:
        """Say, above some figures, which people they assume."""
        return f"{response} people: {self.describe(budget)}"

    def describe(self, budget: float) -> str:
        who = "all" if self.share == 1 else f"{100 * self.share:.3g}%"
        if self.spread == 1:
            return f"{who} respond, with budget {budget:g}"
        return f"{who} respond, with budgets {budget / self.spread:.3g} to {budget * self.spread:.3g}"


PAPER = Responders(1.0, 1.0)
MIXED = Responders(0.6, 2.0)  # an assumption: docs/method.md says why it is the safer one
