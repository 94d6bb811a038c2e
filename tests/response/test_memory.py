"""Compiled code reads and writes the records that Python lays out."""

import pickle

import numpy as np

from upstep.response.jit import helper, kernel
from upstep.response.memory import Memory, Record, Vector, row_of


class Item(Record):
    flag: bool
    size: float


class Shelf(Record):
    count: int
    largest: Item
    items: Vector[Item]
    table: Vector[Vector[float]]


@helper
def larger(first, second):
    return first if first.size > second.size else second


@kernel
def tidy(address, rows):
    shelf = Shelf(address)
    for place in range(shelf.count):
        shelf.largest = larger(shelf.largest, shelf.items[place])
        shelf.table[1][place] += row_of(rows, 1)[place]
    shelf.items[0] = shelf.largest
    shelf.items[0].flag = False


def test_a_kernel_changes_a_copy_and_not_the_original():
    items = Item.array([{"size": 1}, {"size": 7, "flag": True}, {"size": 3}])
    shelf = Memory(Shelf, count=3, largest={"size": 2}, items=items, table=np.ones((2, 3)))
    copy = pickle.loads(pickle.dumps(shelf))
    tidy(copy.address, np.arange(6.0).reshape(2, 3))
    assert copy.fields["largest"].tolist() == (True, 7)
    assert copy.arrays["items"].tolist() == [(False, 7), (True, 7), (False, 3)]
    assert copy.arrays["table"].tolist() == [[1, 1, 1], [4, 5, 6]]
    assert shelf.arrays["items"]["size"].tolist() == [1, 7, 3]
