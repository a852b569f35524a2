"""What the loop needs of an executor, and what passes between them."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from ratesweep.sweeps.spec.sweep import Sweep
from ratesweep.tasks.observation import Observed, Probe
from ratesweep.tasks.outcomes import Outcomes, Span
from ratesweep.tasks.protocol import Value
from ratesweep.tasks.rescoring import Rescored, Rescoring


class Block(NamedTuple):
    """Trials that one worker runs in turn. It hands them in when its time is up, done or not."""

    spans: list[Span]
    parameters: dict[int, dict[str, Value]]
    """The parameters of each cell that the spans name."""
    memory: float
    """The bytes that its largest trial needs, or 0 if the experiment does not say."""
    attempts_lost: float = 0


class Loss(NamedTuple):
    """What comes back in place of a result, when a worker or its node has died."""

    reason: str
    of_node: bool = False


type Work = Block | Probe | Rescoring
type Answer = Outcomes | Observed | Rescored | Loss
"""A block gives `Outcomes`, a probe of the spot check `Observed`, and a rescoring `Rescored`."""


class Executor(Protocol):
    """An executor runs work somewhere else, in any order, and retries nothing."""

    @property
    def workers(self) -> int:
        """How many blocks can run at once."""

    @property
    def largest_node(self) -> float:
        """The most memory that one trial could get, in bytes, or 0 if that is not known."""

    @property
    def running(self) -> int:
        """How much work has been submitted and not yet collected."""

    @property
    def has_room(self) -> bool:
        """Whether more work should be submitted now."""

    def submit(self, work: Work) -> None:
        """Start the work, and return at once."""

    def collect(self, timeout: float) -> Iterable[tuple[Work, Answer]]:
        """Return the work that has ended, after waiting at most `timeout` seconds for any."""


type Connect = Callable[[Sweep], AbstractContextManager[Executor]]
