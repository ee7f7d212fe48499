"""Time and memory beside a plain forest. Run it on an idle machine.

Each table can be made alone, with --only.
"""

from threadpoolctl import threadpool_limits

from ._batches import many_classes, memory, ratios, sharing
from ._growth import growth, inherent, wide
from ._harness import run
from ._serving import first_call, one_row
from ._solver import solver
from ._timing import on_path, require_numba

PARTS = ratios, many_classes, sharing, one_row, first_call, solver, memory
PARTS += growth, wide, inherent

if __name__ == "__main__":
    with threadpool_limits(1), on_path("Numba"):
        require_numba()
        run(__doc__, **{part.__name__: part for part in PARTS})
