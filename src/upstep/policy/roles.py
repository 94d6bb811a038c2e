"""Say of each change in a move whether it is improvement, manipulation or a follower's."""

import numpy as np

from upstep.response.actions import ActionSet, Jump

ROLES = ("improvable", "manipulable", "follows")
IMPROVABLE, MANIPULABLE, FOLLOWS, NO_ROLE = range(4)

_KINDS = {"improve": IMPROVABLE, "manipulate": MANIPULABLE}
_BLANKS = {"switch": 0, "disclose": 1, "withhold": 2}  # 1 if the old value is blank, plus 2 if the new one is


class Roles:
    """Finds the action behind each change, from its column and which of its values are blank."""

    def __init__(self, actions: ActionSet) -> None:
        self._table = np.full((len(actions.columns) + 1, 4), NO_ROLE, np.uint8)
        self._table[list(actions.followers)] = FOLLOWS
        for action in actions.actions:
            blanks = _BLANKS[action.verb] if isinstance(action, Jump) else 0
            self._table[action.column, blanks] = _KINDS[action.kind]

    def of(self, columns: np.ndarray | int, old: np.ndarray | float, new: np.ndarray | float) -> np.ndarray:
        """Return positions in ROLES. The column after the last stands for no change."""
        return self._table[columns, (old != old) + 2 * (new != new)]
