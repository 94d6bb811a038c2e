"""What the search writes: scratch memory for one thread, reused from person to person.

A *node* is a set of moves: a box for each lever, and a case for some clauses. *Profit* and *price* are
explained in bound.py, groups in groups.py, diagrams in diagram.py and labels in sweep.py.
"""

from upstep.response.memory import Memory, Record, Vector
from upstep.response.search.problem import Problem
from upstep.response.search.quadratic import Program, program_memory

UNCHOSEN, NONE = -1, -1
# Past these sizes a diagram or a sweep is given up, and the node is split instead.
MOST_EDGES, MOST_STATE_CELLS, MOST_LABELS = 2**18, 2**16, 2**16
GROUP_EDGES = MOST_EDGES // 2  # the most in one diagram; the store is emptied once less than this is free
FIRST_TURN, FEW_STEPS = 8000, 2  # see groups.py


class Segment(Record):
    """Positions of a lever on which gain = base + slope·position and effort = fee + curve·position².

    A plain number has one. Each bin has one, and so has each value that can be jumped to.
    """

    low: float
    high: float
    base: float
    slope: float
    pull: float  # slope / curve: the best position at a price of 1
    fee: float
    raw_low: float
    raw_high: float
    barred: bool  # at the current node, by a row that lists levels
    open_low: bool
    open_high: bool


class Choice(Record):
    """A lever as one person has it. Linked levers keep their index, and others are dropped if useless."""

    lever: int
    curve: float
    first: int  # its segments, both ends included
    last: int
    stay: int  # the segment that holds position 0
    whole: bool
    counts: bool  # toward max_changes
    # Once a clause that names it is enforced:
    degree: int  # how many are
    group: int
    rank: int  # its place in `Workspace.order`
    opened: int  # while ordering: how many of its clauses name a lever that is already placed
    window_low: float  # the positions that its diagram holds
    window_high: float
    too_wide: bool  # for a diagram, so far
    in_diagram: bool  # its group is priced by a diagram
    joint: bool  # at the current node it is priced with its group, by a diagram or a program
    # At the latest price:
    top: float  # the most profit that it could make alone
    held_back: bool  # it stays, because max_changes went to others
    least_loss: float  # of any other spot, or of any other path of the group that it leads


class Box(Record):
    """What a node leaves of a lever."""

    low: float
    high: float
    first: int  # its segments, both ends included
    last: int
    counted: bool  # it uses up a change. It may still stay, but another node answers for such moves


class Node(Record):
    price: float  # where its search for the price starts
    plan: int  # NONE, or an earlier plan that it has been found to repeat


class Spot(Record):
    position: float
    segment: int


class Point(Record):
    """A spot for each lever. Its price is below zero while it holds nothing."""

    price: float
    gain: float
    effort: float
    spots: Vector[Spot]


class Goal(Record):
    """Either the cheapest move that gains `need`, or the most gain within the budget."""

    cheapest: bool
    need: float
    aim: float  # a little above the need, so that rounding does not fall short
    budget_squared: float
    max_changes: int
    gap: float
    # Only a move that gains `least_gain` for at most `most_effort` is worth finding.
    least_gain: float
    most_effort: float
    found: bool
    unsure: bool  # a node was dropped without proof
    open_effort: float  # the least that a move could take in the nodes that were too close to call


class Bracket(Record):
    """The search for the price at which a node's points cross the goal."""

    count: int  # of the prices tried
    price: float  # the next one
    is_chord: bool  # at that price, `under` and `over` are equally profitable
    blend: bool  # the next point is not priced, but lies between them
    under: Point
    over: Point
    last_price: float
    last_gain: float
    last_effort: float
    was_over: bool


class Split(Record):
    """Why a node must be split, and where: see flaws.py."""

    kind: int
    index: int
    near: Spot
    far: Spot


class Group(Record):
    """Levers that enforced clauses join."""

    first: int  # in `Workspace.order`
    end: int
    first_clause: int  # in `Workspace.grouped`
    end_clause: int
    first_row: int  # in the program
    end_row: int
    correlated: bool
    in_diagram: bool
    root: int  # of its diagram, or NONE until that is built
    sink: int


class Option(Record):
    spot: Spot
    gain: float
    effort: float
    loss: float  # profit, short of the lever's best


class Edge(Record):
    target: int
    option: int


class Vertex(Record):
    loss: float  # the least on any path to the sink
    best: int  # the edge with which that path starts
    first_edge: int
    end_edge: int


class Layer(Record):
    first_option: int
    end_option: int


class Check(Record):
    """One row, at one layer of a diagram."""

    source: int  # where the last layer's states hold its rise, or NONE
    term: int  # that of the layer's lever, or NONE
    holds: float  # up to this rise it holds, whatever the later levers do
    fails: float  # and above this one it fails
    ends_case: bool
    ends_clause: bool


class Diagrams(Record):
    """See diagram.py."""

    option_count: int
    edge_count: int
    vertex_count: int
    layers: Vector[Layer]  # by rank
    options: Vector[Option]
    edges: Vector[Edge]
    vertices: Vector[Vertex]
    checks: Vector[Check]
    cells: Vector[int]  # by row: where the latest states hold its rise
    open_clauses: Vector[int]
    states: Vector[float]
    next_states: Vector[float]
    state_table: Vector[int]


class Label(Record):
    """A move that differs from the priced point as its parent does, and by one `spot` or one `part` more."""

    gain: float
    effort: float
    loss: float
    changes: int  # more than the point has, if max_changes applies
    parent: int
    lever: int
    spot: Spot
    part: int
    vertex: int  # while it walks a diagram
    surplus: float  # more than the point has, once it is on a menu
    chain: int  # the next label in its bucket


class Menu(Record):
    first: int  # its labels
    end: int
    raising: float  # the least loss for each unit of surplus that it, or a later menu, can add
    lowering: float  # or take away; at most 1, which is the loss of wasting it


class Labels(Record):
    """See sweep.py."""

    allowance: float
    least_refused: float  # the least that this round found to be over the allowance
    spare_changes: int
    deadline: float  # the count of operations at which the sweep is given up
    first: int  # of the latest generation
    count: int
    items: Vector[Label]
    menus: Vector[Menu]
    # The latest generation, hashed by gain.
    table: Vector[int]
    mask: int
    density: float  # buckets for each unit of gain


class Workspace(Record):
    # The person.
    person: int
    weights: Vector[float]
    values: Vector[float]
    headroom: Vector[float]  # by row; NaN where its rule is not theirs
    earlier: Vector[bool]  # (plans, features), flat
    plans: int
    levers: int
    segment_count: int
    choices: Vector[Choice]
    segments: Vector[Segment]
    goal: Goal
    best: Point
    operations: float  # a count of work that does not depend on the machine: about 2 ns each
    next_pause: float
    # The stack of nodes that are still open.
    top: int
    depth: int
    second_root: int  # where the tree of the diagrams' turn starts, or NONE outside one
    nodes: Vector[Node]
    boxes: Vector[Vector[Box]]
    chosen: Vector[Vector[int]]  # for each clause, the case that the node holds to, or UNCHOSEN
    # The clauses that pricing knows of. This only grows, and is the same for all nodes.
    enforced: Vector[bool]
    turn_ends: float  # in operations
    first_turn: float
    few_steps: int
    group_count: int
    groups: Vector[Group]
    order: Vector[int]
    grouped: Vector[int]
    seen: Vector[bool]
    # The top node.
    bracket: Bracket
    point: Point
    trial: Point
    split: Split
    change_price: float  # the profit of the best change that max_changes left no room for
    price_cap: float  # the most that a program is given
    diameter: float  # at least the cost of crossing the programs' ranges from corner to corner
    program: Program
    program_rows: Vector[int]
    diagrams: Diagrams
    labels: Labels
    # Only on request.
    pinned: Vector[Spot]
    judges_ties: bool
    intercept: float
    margin: float
    terms: Vector[float]  # of the score, as the person stands
    new_terms: Vector[float]


def workspace(problem: Memory[Problem]) -> Memory[Workspace]:
    """Allocate a workspace. Pages that are never touched cost no memory.

    A lever has at most a segment for each piece and target, and one to stay in. The stack, the diagrams and
    the labels are checked as they fill.
    """
    sizes = {name: len(array) for name, array in problem.arrays.items()}
    levers, clauses, rows = sizes["levers"], sizes["clauses"], sizes["rows"]
    linked = int(problem.fields["linked"])
    depth, edges = 200 + 4 * min(levers, 200) + sizes["cases"], MOST_EDGES * bool(rows)
    point = {"spots": levers}
    return Memory(
        Workspace,
        choices=levers,
        segments=sizes["pieces"] + sizes["targets"] + levers,
        best=point,
        depth=depth,
        nodes=depth,
        boxes=(depth, levers),
        chosen=(depth, clauses),
        enforced=clauses,
        first_turn=FIRST_TURN,
        few_steps=FEW_STEPS,
        groups=linked,
        order=linked,
        grouped=clauses,
        seen=clauses,
        bracket={"under": point, "over": point},
        point=point,
        trial=point,
        program=program_memory(linked, rows),
        program_rows=rows,
        diagrams=dict.fromkeys(["options", "edges", "vertices"], edges)
        | dict.fromkeys(["states", "next_states", "state_table"], 2 * MOST_STATE_CELLS * bool(rows))
        | {"layers": linked, "checks": rows, "cells": rows, "open_clauses": clauses},
        labels=dict.fromkeys(["items", "table"], MOST_LABELS) | {"menus": levers + 1},
        pinned=levers,
        new_terms=int(problem.fields["features"]),
    )
