"""The best one-to-one pairing, by the Hungarian method with shortest augmenting paths."""

import heapq
from collections.abc import Mapping, Sequence


def assign(costs: Sequence[Mapping[int, float]]) -> dict[int, int]:
    """Row → column, with the least total cost. An unpaired row costs 0.

    `costs[row]` has only the columns, from 0, that the row may take. So time and memory follow the
    number of such pairs.
    """
    prices: dict[int, float] = {}
    row_of: dict[int, int] = {}
    column_of: dict[int, int] = {}
    for first_row in range(len(costs)):
        reached: dict[int, tuple[float, int]] = {}  # column → its distance, and from which row
        queue: list[tuple[float, int, int]] = []
        row, offset = first_row, 0.0
        while True:
            # Column ~row stands for leaving that row unpaired.
            for column, cost in (*costs[row].items(), (~row, 0.0)):
                if column not in reached:
                    heapq.heappush(queue, (offset + cost + prices.get(column, 0), column, row))
            while (nearest := heapq.heappop(queue))[1] in reached:
                pass
            length, column, row = nearest
            reached[column] = length, row
            if column not in row_of:
                break
            row = row_of[column]
            offset = length - costs[row][column] - prices.get(column, 0)
        for other, (other_length, _) in reached.items():
            prices[other] = prices.get(other, 0) + length - other_length
        while True:
            row = row_of[column] = reached[column][1]
            column, column_of[row] = column_of.get(row, column), column
            if row == first_row:
                break
    return {row: column for row, column in column_of.items() if column >= 0}
