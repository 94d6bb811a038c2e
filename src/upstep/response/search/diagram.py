"""Build a decision diagram: all the ways in which a group of stepped levers can keep its clauses.

It has a layer of edges for each lever, one edge for each option, and each path from its root to its sink is
a valid joint move. A vertex stands for a *state*: the rise so far of each row of the clauses that are still
open, with -inf once the row is sure to hold and inf once its case has failed. Paths that reach one state
share all that follows, so a chain of rules, or a set of flags of which one is set, needs only a few vertices
a layer. Only positions within each lever's window are listed; see paths.py.
"""

import numpy as np

from upstep.response.jit import helper, inlined
from upstep.response.memory import Vector
from upstep.response.search.points import effort_at, gain_at, rise_at
from upstep.response.search.problem import LINEAR, Problem
from upstep.response.search.workspace import (
    GROUP_EDGES,
    MOST_EDGES,
    MOST_STATE_CELLS,
    NONE,
    Check,
    Group,
    Option,
    Workspace,
)
from upstep.response.tolerances import SUM_NOISE

BUILDING_SHARE = 0.4  # of the work on a person by the end of this turn: the most that one diagram may take


@helper
def build(problem: Problem, work: Workspace, group: Group) -> bool:
    """Build a group's diagram. Return False if it would be too large."""
    store = work.diagrams
    if max(store.edge_count, store.option_count, store.vertex_count) > MOST_EDGES - GROUP_EDGES - 2:
        store.edge_count = store.option_count = store.vertex_count = 0
        for place in range(work.group_count):
            work.groups[place].root = NONE
    root = first = store.vertex_count
    store.vertex_count += 1
    tried = width = still_open = 0
    opened, deadline = group.first_clause, work.operations + BUILDING_SHARE * work.turn_ends
    for rank in range(group.first, group.end):
        last_width, layer, end = width, store.layers[rank], store.vertex_count
        if not _list_options(work, rank, GROUP_EDGES - tried):
            return False
        still_open, opened = _open_clauses(problem, work, group, rank, still_open, opened)
        width, still_open = _write_checks(problem, work, rank, still_open)
        edges = max(end - first, 1) * (layer.end_option - layer.first_option)
        tried += edges
        work.operations += (4 + width) * edges + 40
        if tried > GROUP_EDGES or work.operations > deadline:
            work.operations -= (4 + width) * edges  # which are never tried
            return False
        if not _add_layer(problem, work, rank, first, last_width, width):
            return False
        first = end
    # After the last lever no clause is open, so there is one state, or none if no move is valid.
    group.root, group.sink, store.vertex_count = root, first, first + 1
    return True


@inlined
def _list_options(work: Workspace, rank: int, most: int) -> bool:
    store, choice = work.diagrams, work.choices[work.order[rank]]
    layer = store.layers[rank]
    layer.first_option = store.option_count
    for place in range(choice.first, choice.last + 1):
        segment = work.segments[place]
        position, high = max(segment.low, choice.window_low), min(segment.high, choice.window_high)
        if store.option_count - layer.first_option + high - position >= most:
            return False
        while position <= high:
            option = store.options[store.option_count]
            option.spot.position, option.spot.segment = position, place
            option.gain, option.effort = gain_at(segment, position), effort_at(choice, segment, position)
            store.option_count += 1
            position += 1
    layer.end_option = store.option_count
    return True


@inlined
def _open_clauses(
    problem: Problem, work: Workspace, group: Group, rank: int, count: int, opened: int
) -> tuple[int, int]:
    """Open the clauses whose first lever this is. A group lists them in that order.

    Return how many are open, and the next to be opened.
    """
    while opened < group.end_clause:
        clause, starts = problem.clauses[work.grouped[opened]], False
        for member in range(clause.first_member, clause.end_member):
            starts |= problem.members[member] == work.order[rank]
        if not starts:
            break
        for row in range(
            problem.cases[clause.first_case].first_row, problem.cases[clause.end_case - 1].end_row
        ):
            work.diagrams.cells[row] = NONE
        work.diagrams.open_clauses[count] = work.grouped[opened]
        count, opened = count + 1, opened + 1
    return count, opened


@inlined
def _write_checks(problem: Problem, work: Workspace, rank: int, count: int) -> tuple[int, int]:
    """Write a check for each row of the open clauses. Return how many, and how many clauses stay open."""
    store = work.diagrams
    width = still_open = 0
    for place in range(count):
        clause, goes_on = problem.clauses[store.open_clauses[place]], False
        for case in range(clause.first_case, clause.end_case):
            for row in range(problem.cases[case].first_row, problem.cases[case].end_row):
                check = store.checks[width]
                goes_on |= _write_check(problem, work, rank, row, check)
                check.ends_case = row == problem.cases[case].end_row - 1
                check.ends_clause = check.ends_case and case == clause.end_case - 1
                check.source, store.cells[row] = store.cells[row], width
                width += 1
        store.open_clauses[still_open] = store.open_clauses[place]
        still_open += goes_on
    return width, still_open


@inlined
def _write_check(problem: Problem, work: Workspace, rank: int, row: int, check: Check) -> bool:
    """Return whether the row has a later lever."""
    check.term, goes_on = NONE, False
    check.holds = check.fails = work.headroom[row] + SUM_NOISE
    for index in range(problem.rows[row].first_term, problem.rows[row].end_term):
        term = problem.terms[index]
        choice = work.choices[term.lever]
        if choice.rank == rank:
            check.term = index
        elif choice.rank > rank:
            linear, goes_on = term.levels == LINEAR, True
            low, high = (
                (term.rise * choice.window_low, term.rise * choice.window_high) if linear else (0.0, 1.0)
            )
            check.holds -= max(low, high)
            check.fails -= min(low, high)
    return goes_on


@inlined
def _add_layer(problem: Problem, work: Workspace, rank: int, first: int, last_width: int, width: int) -> bool:
    """Follow each option from each vertex since `first`. Return False if the new states do not fit."""
    store = work.diagrams
    layer, end, table = store.layers[rank], store.vertex_count, store.state_table
    size = table_size((end - first) * (layer.end_option - layer.first_option), 2 * MOST_STATE_CELLS)
    for slot in range(size):
        table[slot] = NONE
    for source in range(first, end):
        store.vertices[source].first_edge = store.edge_count
        for option in range(layer.first_option, layer.end_option):
            count = store.vertex_count - end
            if (count + 1) * max(width, 1) > MOST_STATE_CELLS:
                return False
            if _follow(
                problem, work, (source - first) * last_width, store.options[option], count * width, width
            ):
                target = _find_state(store.next_states, count, width, table, size)
                edge = store.edges[store.edge_count]
                edge.target, edge.option = end + target, option
                store.edge_count += 1
                store.vertex_count += target == count
        store.vertices[source].end_edge = store.edge_count
    store.states, store.next_states = store.next_states, store.states
    return True


@inlined
def _follow(problem: Problem, work: Workspace, old: int, option: Option, new: int, width: int) -> bool:
    """Write, from `new` on, the state after an option. Return False if it breaks a clause."""
    store, segment = work.diagrams, work.segments[option.spot.segment]
    states, case_start, clause_start = store.next_states, new, new
    case_fails, case_holds, clause_fails, clause_holds = False, True, True, False
    for cell in range(new, new + width):
        check = store.checks[cell - new]
        rise = 0.0 if check.source == NONE else store.states[old + check.source]
        if check.term != NONE:
            rise += rise_at(problem, problem.terms[check.term], segment, option.spot.position)
        states[cell] = -np.inf if rise <= check.holds else rise
        case_fails |= rise > check.fails
        case_holds &= rise <= check.holds
        if not check.ends_case:
            continue
        for own in range(case_start, cell + 1 if case_fails else case_start):
            states[own] = np.inf
        clause_fails &= case_fails
        clause_holds |= case_holds
        case_start, case_fails, case_holds = cell + 1, False, True
        if not check.ends_clause:
            continue
        if clause_fails:
            return False
        for own in range(clause_start, cell + 1 if clause_holds else clause_start):
            states[own] = -np.inf
        clause_start, clause_fails, clause_holds = cell + 1, True, False
    return True


@inlined
def _find_state(states: Vector[float], new: int, width: int, table: Vector[int], size: int) -> int:
    """Return the first state that equals the new one, which is itself if it is the first."""
    key = 0
    for cell in range(width):
        key = mix(key, int(np.float64(states[new * width + cell]).view(np.int64)))
    while True:
        key &= size - 1
        other = table[key]
        if other == NONE:
            table[key] = new
            return new
        same = True
        for cell in range(width):
            same &= states[new * width + cell] == states[other * width + cell]
        if same:
            return other
        key += 1


@inlined
def table_size(entries: int, most: int) -> int:
    """Return a power of two that leaves a hash table half empty."""
    size = 4
    while size < min(2 * entries, most):
        size *= 2
    return size


@inlined
def mix(key: int, value: int) -> int:
    """Add a value to a hash, by Fibonacci hashing."""
    key = (key + (value ^ (value >> 32))) * -0x61C8864680B583EB
    return key ^ (key >> 32)
