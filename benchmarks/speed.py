"""Time and memory beside a plain forest. Run it on an idle machine."""

from threadpoolctl import threadpool_limits

from ._batches import memory, ratios, sharing
from ._growth import growth, inherent, wide
from ._harness import run
from ._serving import first_call, one_row
from ._solver import solver
from ._timing import on_path

PARTS = ratios, sharing, one_row, first_call, solver, memory, growth, wide, inherent

if __name__ == "__main__":
    import numba  # noqa: F401 - Without it, both paths would be the same one.

    with threadpool_limits(1), on_path("Numba"):
        run(__doc__, **{part.__name__: part for part in PARTS})
