"""What every device's transformer does."""

from __future__ import annotations

from collections.abc import Sequence

from ctc_op.graph import Op
from ctc_op.graph.computations import Recipe
from ctc_op.transformers.computation import Computation
from ctc_op.transformers.runtime import TransformerState


class Transformer(TransformerState):
    """Compiles graphs for one device and holds their variables. `make_transformer` makes one."""

    def computation(self, results: Op | Sequence[Op], *parameters: Op) -> Computation:
        """Compile a function from the placeholders `parameters` to `results`."""
        with self._turn():
            self._check_open()
            return Computation(self, results, parameters)

    def add_computation(self, recipe: Recipe) -> Computation:
        """Compile what `ctc_op.graph.computation` described."""
        return self.computation(recipe.results, *recipe.parameters)

    def close(self) -> None:
        """Release the variables and the scratch area. Computations cannot be called afterwards."""
        with self._turn():
            self._is_closed = True
            self.runtime.release_scratch()
            self._variables.clear()

    def __enter__(self) -> Transformer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
