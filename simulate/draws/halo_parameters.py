"""A row's halo parameters, drawn from its model's proposal."""

import numpy as np

from quadpk.models.halo_model import HaloModel
from quadpk.models.proposal import make_proposal
from quadpk.physics import Physics


class HaloParameters:
    def __init__(self, model: HaloModel, physics: Physics) -> None:
        self._names = list(model.parameters)
        self.varied = {name: box for name, box in model.parameters.items() if name not in physics.fixed}
        self.proposal = make_proposal(self.varied, model.focus(physics.proposal))

    def draw(self, uniforms: np.ndarray) -> dict[str, np.ndarray]:
        """From (uniform, row). A fixed parameter keeps its place among the columns, with no values yet."""
        values = self.proposal.draw(uniforms[0], uniforms[1 : len(self.varied) + 1].T)
        columns = dict.fromkeys(self._names, np.empty(0)) | dict(zip(self.varied, values.T))
        return columns | {"log_proposal": self.proposal.log_density(values)}
