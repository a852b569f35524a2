from dataclasses import dataclass


@dataclass(frozen=True)
class Frozen:
    n: int
    scale: float = 1.0
    kind: str = "é"
    flag: bool = False
    metrics = ("loss", "draw")

    def sample(self, rng):
        return rng.random(), None

    def score(self, estimate, truth):
        return {"loss": self.scale / self.n, "draw": estimate}

    def theory(self, estimator):
        return {"decay": self.scale / self.n, "sharp": True}


def echo(data):
    return data


def fragile(data):
    if data > 0.8:
        raise ValueError("too large")
    return data
