"""The order in which bench/timing.py gives routes their turns."""

from pathlib import Path


class WarmedRoute:
    """Takes a tenth longer when it follows a hot route."""

    def __init__(self, history, is_hot):
        self.history, self.is_hot = history, is_hot

    def take_turn(self):
        follows_hot = bool(self.history) and self.history[-1].is_hot
        self.history.append(self)
        return 110.0 if follows_hot else 100.0


def test_no_route_is_flattered_by_its_place(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    from timing import ROUNDS, median_times

    history = []
    routes = {name: WarmedRoute(history, name != "cool") for name in ("a", "b", "c", "d", "cool")}
    assert median_times(routes, runs=3) == dict.fromkeys(routes, 110.0)
    assert [history.count(route) for route in routes.values()] == [3 * ROUNDS] * len(routes)
