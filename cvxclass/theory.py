"""Learning theory and kernel theory: risks, bounds, shattering, spectra and feature maps."""

from cvxclass.analysis.theory.ball import Ball, ball_program, smallest_ball
from cvxclass.analysis.theory.bounds import RiskBound, margin_bound, vc_bound, vc_dimension
from cvxclass.analysis.theory.hilbert import polynomial_features, rkhs_norm
from cvxclass.analysis.theory.mercer import MercerTest, mercer_test
from cvxclass.analysis.theory.risk import empirical_risk
from cvxclass.analysis.theory.shattering import Shattering, shatter
from cvxclass.analysis.theory.spectra import (
    fourier_spectrum,
    gram_spectrum,
    mercer_eigenfunctions,
    mercer_spectrum,
)

__all__ = [
    "Ball",
    "MercerTest",
    "RiskBound",
    "Shattering",
    "ball_program",
    "empirical_risk",
    "fourier_spectrum",
    "gram_spectrum",
    "margin_bound",
    "mercer_eigenfunctions",
    "mercer_spectrum",
    "mercer_test",
    "polynomial_features",
    "rkhs_norm",
    "shatter",
    "smallest_ball",
    "vc_bound",
    "vc_dimension",
]
