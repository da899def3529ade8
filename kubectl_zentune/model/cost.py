"""What a job requests, and what an hour of that costs. Stored with a study."""

from dataclasses import dataclass

DEFAULT_MAX_SLOWDOWN = 0.05
_LEAST_SHARE = 1e-3  # a trial that requests nothing is not infinitely cheap


@dataclass(frozen=True)
class Resources:
    """Of all of a job's training pods together."""

    gpus: float = 0.0
    cores: float = 0.0
    gib: float = 0.0


@dataclass(frozen=True)
class Prices:
    """For an hour of a GPU, a core and a GiB."""

    gpu: float = 2.5
    cpu: float = 0.04
    memory: float = 0.005

    def of(self, resources: Resources) -> float:
        return self.gpu * resources.gpus + self.cpu * resources.cores + self.memory * resources.gib


@dataclass(frozen=True)
class Cheapest:
    """A study that minimises cost: the price of what is requested, times the time for the same work."""

    requested: Resources  # by the unchanged job
    max_slowdown: float = DEFAULT_MAX_SLOWDOWN
    given_prices: Prices | None = None  # money is shown only with these

    @property
    def prices(self) -> Prices:
        return self.given_prices or Prices()

    def share(self, resources: Resources) -> float:
        """Their price, as a multiple of the unchanged job's."""
        return self.prices.of(resources) / self.prices.of(self.requested)


def relative_price(cheapest: Cheapest | None, requested: Resources | None) -> float:
    """What a trial's time is multiplied by to give its cost. It is 1 in a study of speed alone."""
    if cheapest is None or requested is None:
        return 1.0
    return max(cheapest.share(requested), _LEAST_SHARE)


@dataclass(frozen=True)
class Saving:
    """The winner's cost against the unchanged job's, for the same work."""

    share: float
    interval: tuple[float, float] | None
    requested: Resources  # by the winner
