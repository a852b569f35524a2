"""What a search asks for next, and why it stops, on planted laws and with no sweep."""

import numpy as np
import pytest

from ratesweep.analysis.targets import FOUND, LIMITS, Stop
from ratesweep.sweeps.designs.ladder import LADDER
from ratesweep.sweeps.designs.search import Search, advance

import calibration
from calibration import LEVEL, NOISES, Unlimited


class Floored(Unlimited):
    def floor_leads(self, n):
        return n > 100


def exact(law):
    """Return a draw whose every trial is `law(n)`. NaN stands for a trial that fails."""
    return lambda n, trials: np.full(trials, law(n), float)


def seeded(law, noise, seed):
    """Return a draw whose trials depend only on the seed, n and their number, as a store's do."""
    return lambda n, trials: NOISES[noise](np.random.default_rng([seed, n]), law(n), trials)


def finished(draw, limits=None, **settings):
    """Return one search, run to its end."""
    search = Search(calibration.target_of(**settings), limits or Unlimited())
    while search.stop == Stop.UNFINISHED:
        advance_together([search], [draw])
    return search


def advance_together(searches, draws):
    rows = [
        draw(n, search.asked[n])
        for search, draw in zip(searches, draws, strict=True)
        for n in search.fresh
    ]
    advance(searches, calibration.moments_of(rows), LEVEL)


def paths(draws, choose_batch, **settings):
    """Return each search's requests and then its stop. `choose_batch` picks among the open ones."""
    searches = [Search(calibration.target_of(**settings), Unlimited()) for _ in draws]
    requests = [[] for _ in draws]
    while going := [k for k, search in enumerate(searches) if search.stop == Stop.UNFINISHED]:
        batch = choose_batch(going)
        for k in batch:
            requests[k].append({n: searches[k].asked[n] for n in searches[k].fresh})
        advance_together([searches[k] for k in batch], [draws[k] for k in batch])
    return [[*asked, search.stop] for asked, search in zip(requests, searches, strict=True)]


def test_the_ladder():
    assert LADDER[:12] == [1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 16]
    assert set(LADDER) == {round(2 ** (j / 4)) for j in range(249)}


def test_every_end_of_a_search_is_either_an_answer_or_a_limit():
    assert sorted([Stop.NOT_SEARCHED, Stop.UNFINISHED, *FOUND, *LIMITS]) == list(Stop)


def test_the_search_in_the_manual():
    (path,) = paths([seeded(lambda n: calibration.probit(n / 1000), "binary", 0)], list)
    assert path[:5] == [{16: 8}, {64: 8}, {256: 8}, {512: 8}, {1024: 8}]
    assert path[5] == {304: 8, 512: 12, 724: 8, 861: 8, 1024: 12, 1722: 8}
    assert path[8] == {362: 37, 861: 78, 1024: 82, 2048: 37}
    assert path[12] == {609: 670, 1024: 956, 1218: 444, 1722: 678}
    assert path[16:] == [{609: 1173, 861: 1616, 1024: 2383, 1722: 1181}, Stop.PRECISE]


def test_the_next_request_does_not_depend_on_the_other_searches_in_a_batch(monkeypatch):
    rng = np.random.default_rng(0)
    # With no noise and N* on a rung, the last bit of the estimate can decide where trials go.
    draws = [exact(lambda n, rung=rung: LEVEL * rung / n) for rung in LADDER[14:44]]
    for seed, noise in enumerate([*NOISES, *NOISES]):
        draws.append(seeded(lambda n: calibration.probit(n / 1000), noise, seed))

    def at_random(going):
        return rng.permutation(going)[: rng.integers(len(going)) + 1]

    # Few requests hang on a last bit, so the crossings that they rest on are compared too.
    decide, crossings = Search._decide, []

    def recording(search, crossing):
        crossings.append(repr(crossing))
        decide(search, crossing)

    monkeypatch.setattr(Search, "_decide", recording)
    paths_alone = paths(draws, lambda going: going[:1])
    crossings_alone = sorted(crossings)
    for choose_batch in (list, at_random):
        crossings.clear()
        assert paths(draws, choose_batch) == paths_alone
        assert sorted(crossings) == crossings_alone


def test_a_tighter_search_retraces_a_looser_one():
    draw = seeded(lambda n: calibration.probit(n / 1000), "binary", 0)
    (looser,) = paths([draw], list, precision=0.15)
    (tighter,) = paths([draw], list, precision=0.1)
    assert len(tighter) > len(looser)
    assert tighter[: len(looser) - 1] == looser[:-1]


def test_a_climb_shortens_its_stride_near_the_level():
    search = finished(exact(lambda n: LEVEL * 10_000 / n))
    assert list(search.asked)[:7] == [16, 64, 256, 1024, 4096, 8192, 16_384]


def test_a_search_gives_up_if_no_rung_works():
    search = finished(exact(lambda n: np.nan))
    assert search.stop == Stop.FAILURES
    assert max(search.asked) == 65_536


def test_nothing_but_zeros_is_believed_only_after_many_trials():
    search = finished(exact(lambda n: 0))
    assert search.stop == Stop.MIN_N
    assert search.asked == {16: 8, 8: 8, 4: 8, 1: 1024}


@pytest.mark.parametrize(("failing", "stop"), [(64, Stop.PRECISE), (1024, Stop.FAILURES)])
def test_failures_end_a_search_only_near_the_crossing(failing, stop):
    search = finished(exact(lambda n: np.nan if n == failing else LEVEL * 1000 / n))
    assert search.stop == stop


def test_a_step_ends_a_search_between_two_rungs():
    search = finished(exact(lambda n: n < 1000), precision=0.02)
    assert search.stop == Stop.STEP
    assert {861, 1024} <= search.asked.keys()


def test_a_floor_above_the_level_ends_a_climb():
    search = finished(exact(lambda n: 10 / n + 0.06), Floored())
    assert search.stop == Stop.FLOOR
    assert max(search.asked) < 1e4


@pytest.mark.parametrize(("standard_errors", "stop"), [(3.5, Stop.MAX_N), (4.5, Stop.FLOOR)])
def test_a_floor_must_stand_out_from_the_noise(standard_errors, stop):
    # At rungs a factor of 4 apart, the floor is 2 * late - early, which has 5 times their variance.
    noise = np.resize([1.0, -1.0], 8)
    se = np.sqrt(5 * noise.var(ddof=1) / 8)
    floor = LEVEL + standard_errors * se
    assert finished(lambda n, trials: floor + noise, Floored()).stop == stop


def test_a_floor_below_the_level_does_not_end_a_climb():
    assert finished(exact(lambda n: 10 / n + 0.045), Floored()).stop == Stop.PRECISE
