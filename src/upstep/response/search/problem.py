"""What the search is given: the part that is the same for everyone.

A *lever* is a feature that can move. Its *position* counts steps from the person's current value (cost units
if it is continuous, levels if it is a category). *Gain* is the rise in score, and *effort* is cost squared,
which adds up over levers. A budget is always a cost.

A *clause* is a rule as the search sees it: at least one of its *cases* must hold, and a case is a set of
*rows*. A row holds if the sum of its terms, its *rise*, is at most the person's *headroom* for it.
Each `first_…` and `end_…` is a half-open range in the vector of that name.
"""

from upstep.response.memory import Record, Vector

FOLLOWER_CURVE = 1e-11  # followers move for free, but the quadratic program needs some curvature
LINEAR = -1


class Lever(Record):
    column: int
    size: float  # raw units a position
    scale: float  # cost units a position
    curve: float  # the effort of position 1
    low: float  # these four are its limits, in raw units
    high: float
    down: float
    up: float
    stretch: float  # in cost units: the farthest that a cost of 1 can move it, helped by its block
    first_piece: int
    end_piece: int
    first_target: int
    end_target: int
    first_fee: int  # its table of fees has a row for each origin and a column for each target
    first_link: int  # the clauses that name it
    end_link: int
    shifts: bool
    whole: bool
    fine: bool  # it has so many steps that FINE_GAP applies
    follower: bool


class Piece(Record):
    """Raw values that share a weight. An open end stands for "just beyond" an edge or a code."""

    low: float
    high: float
    slot: int
    origin: int
    amount: float  # what the weight multiplies, unless the piece is linear: 1, or the cap
    linear: bool
    past_cap: bool  # it is flat, at the term of a value that can be taken
    state: bool  # a blank or a code, from which nobody shifts
    open_low: bool
    open_high: bool


class Target(Record):
    """A value that a lever can jump to."""

    value: float
    piece: int


class Term(Record):
    lever: int
    rise: float  # in cost units a position
    levels: int  # LINEAR, or where its flags start in `allowed`: it then rises by 1 at any other level


class Row(Record):
    first_term: int
    end_term: int
    strict: bool


class Case(Record):
    first_row: int
    end_row: int


class Clause(Record):
    first_case: int
    end_case: int
    first_member: int  # its levers
    end_member: int
    follower: bool  # it keeps a follower from moving farther than it must
    block: bool  # it has no cases, and only joins levers whose costs are correlated
    eager: bool  # it is enforced before any point breaks it


class Problem(Record):
    """Levers that a clause names are *linked*. They come first, and the correlated ones first of all."""

    lever_count: int
    linked: int
    correlated: int
    clause_count: int
    features: int
    quantum: float  # divides every possible effort, or is 0
    levers: Vector[Lever]
    pieces: Vector[Piece]
    targets: Vector[Target]
    fees: Vector[float]  # efforts
    clauses: Vector[Clause]
    cases: Vector[Case]
    rows: Vector[Row]
    terms: Vector[Term]
    allowed: Vector[bool]
    members: Vector[int]
    links: Vector[int]
    curvature: Vector[Vector[float]]  # of the correlated levers: effort = zᵀ·curvature·z, in cost units
    inverse: Vector[Vector[float]]
