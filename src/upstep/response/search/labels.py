"""The labels of a sweep: moves that differ from the priced point, made in generations.

A label is dropped if another of its generation gains as much for no more effort, and stands at the same
vertex with as many changes. So moves that tie count once.
"""

from upstep.response.jit import helper, inlined
from upstep.response.search.diagram import mix, table_size
from upstep.response.search.points import add_up, effort_at, gain_at, uses_a_change
from upstep.response.search.problem import Problem
from upstep.response.search.workspace import MOST_LABELS, NONE, Label, Labels, Point, Workspace
from upstep.response.tolerances import PROFIT_NOISE

ROOT = 0  # the label of the priced point itself


@inlined
def follows(labels: Labels, loss: float) -> bool:
    """Whether a loss is within the allowance. Whatever a round leaves out passes through here."""
    if loss > labels.allowance:
        labels.least_refused = min(labels.least_refused, loss)
    return loss <= labels.allowance


@inlined
def vary(work: Workspace, parent: int, index: int, segment: int, position: float, point: Point) -> Label:
    """Draft the next label: its parent, with one more lever somewhere else than the point has it."""
    labels, choice, spot = work.labels, work.choices[index], point.spots[index]
    old, new = labels.items[parent], labels.items[labels.count]
    here, home = work.segments[segment], work.segments[spot.segment]
    new.parent, new.lever, new.spot.segment, new.spot.position = parent, index, segment, position
    new.gain = old.gain + (gain_at(here, position) - gain_at(home, spot.position))
    new.effort = old.effort + (effort_at(choice, here, position) - effort_at(choice, home, spot.position))
    new.changes = old.changes
    if work.goal.max_changes < work.levers:
        box = work.boxes[work.top][index]
        new.changes += uses_a_change(choice, box, new.spot) - uses_a_change(choice, box, spot)
    return new


@inlined
def combine(labels: Labels, parent: int, part: int) -> Label:
    """Draft the next label: its parent, with the differences of a label from a menu too."""
    old, other, root, new = (
        labels.items[parent],
        labels.items[part],
        labels.items[ROOT],
        labels.items[labels.count],
    )
    new.gain, new.effort = old.gain + (other.gain - root.gain), old.effort + (other.effort - root.effort)
    new.changes, new.loss = old.changes + other.changes, old.loss + other.loss
    new.parent, new.part, new.vertex = parent, part, NONE
    return new


@inlined
def start_from_root(labels: Labels, vertex: int) -> None:
    """Make a generation of the priced point alone. There must be room."""
    labels.items[labels.count] = labels.items[ROOT]
    labels.items[labels.count].vertex, labels.first = vertex, labels.count
    labels.count += 1


@inlined
def next_generation(labels: Labels, options: int) -> tuple[int, int]:
    """Start a generation with about so many labels for each of the last, and return the last's range."""
    first, labels.first = labels.first, labels.count
    labels.mask = table_size(options * (labels.count - first), MOST_LABELS) - 1
    for slot in range(labels.mask + 1):
        labels.table[slot] = NONE
    return first, labels.count


@inlined
def is_full(work: Workspace) -> bool:
    """Whether the sweep has run out of room or of time. The last places are for a root and a draft."""
    return work.labels.count >= MOST_LABELS - 2 or work.operations > work.labels.deadline


@helper
def admit(work: Workspace, new: Label) -> None:
    """Add the draft to its generation, unless another there is as good."""
    labels = work.labels
    slot = mix(int(min(abs(new.gain) * labels.density, 1e12)), new.vertex * 4096 + new.changes) & labels.mask
    rival = new.chain = labels.table[slot]
    work.operations += 10
    while rival != NONE:
        other = labels.items[rival]
        if other.vertex == new.vertex and other.changes == new.changes:
            stays = _is_as_good(other, new)
            if stays or _is_as_good(new, other):
                # The survivor answers for both, so it takes the hopeful side of each. Any way to finish
                # the other finishes it too, as a move of this node that is at least as good.
                gain, loss, new.chain = max(new.gain, other.gain), min(new.loss, other.loss), other.chain
                if not stays:
                    labels.items[rival] = new
                other.gain, other.loss = gain, loss
                return
        rival = other.chain
        work.operations += 2
    if not is_full(work):
        labels.table[slot] = labels.count
        labels.count += 1


@inlined
def _is_as_good(first: Label, second: Label) -> bool:
    gains = first.gain >= second.gain - PROFIT_NOISE * abs(second.gain)
    return gains and first.effort <= second.effort + PROFIT_NOISE * abs(second.effort)


@inlined
def write_out(problem: Problem, work: Workspace, combined: Label, point: Point, move: Point) -> None:
    """Write a combined label as a whole move."""
    items = work.labels.items
    for index in range(work.levers):
        move.spots[index] = point.spots[index]
    while combined.parent != NONE:
        varied, combined = items[combined.part], items[combined.parent]
        while varied.parent != NONE:
            move.spots[varied.lever], varied = varied.spot, items[varied.parent]
    add_up(problem, work, move)
