"""Keeps the last tenth of a listener's connections for tenants that hold less than a tenth."""

from collections import Counter


class Seats:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lanes: Counter[str] = Counter()
        self.taken = 0

    def take(self, lane: str) -> bool:
        tenth = self._capacity // 10
        if self.taken >= self._capacity - tenth and self._lanes[lane] >= tenth:
            return False
        self.taken += 1
        self._lanes[lane] += 1
        return True

    def give_back(self, lane: str) -> None:
        self.taken -= 1
        if left := self._lanes.pop(lane) - 1:
            self._lanes[lane] = left
