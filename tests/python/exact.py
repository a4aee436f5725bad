"""Least squares without rounding, from the values as they are stored: the tests' reference."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cached_property

import numpy as np

# Products of two limbs, summed over a block of rows, stay below 2⁵³ and so are exact in float64.
LIMB_BITS = 19
BLOCK_ROWS = 2**14
# Fractions grow too long in wider systems, which are solved in this many decimal digits instead.
MAX_RATIONAL_COLUMNS = 16
WIDE_DIGITS = 90

fractions = np.vectorize(Fraction, otypes=[object])


def gram(Z, weights=None):
    """Z'WZ as an array of Fractions. A million rows take about a second, without weights."""
    Z = np.asarray(Z, dtype=np.float64)
    limbs, units = zip(*map(_limbs, Z.T), strict=True)
    scale = np.outer(units, units)
    if weights is not None:
        integers = np.column_stack([_joined(np.array(column)) for column in limbs])
        weight_limbs, weight_unit = _limbs(np.asarray(weights, dtype=np.float64))
        return (integers.T * _joined(np.array(weight_limbs))) @ integers * scale * weight_unit
    stacked = np.array([limb for column in limbs for limb in column])
    products = np.zeros((len(stacked), len(stacked)), np.int64)
    for start in range(0, len(Z), BLOCK_ROWS):
        block = stacked[:, start : start + BLOCK_ROWS].astype(np.float64)
        products += (block @ block.T).astype(np.int64)
    cuts = np.cumsum([len(column) for column in limbs])[:-1]
    for _ in range(2):
        products = np.array([_joined(rows) for rows in np.split(products, cuts)]).T
    return products * scale


def _limbs(column):
    """Small integers and a unit: the column is the unit times the number that they spell."""
    exponent = math.frexp(np.abs(column).max())[1]
    rest, limbs = np.ldexp(column, -exponent), []
    while not limbs or rest.any():
        rest *= 2.0**LIMB_BITS
        limb = np.rint(rest)
        rest -= limb
        limbs.append(limb.astype(np.int32))
    return limbs, Fraction(2) ** (exponent - LIMB_BITS * len(limbs))


def _joined(limbs):
    total = 0
    for limb in limbs:
        total = total * 2**LIMB_BITS + limb.astype(object)
    return total


def solve(matrix, right):
    """Solves a positive definite system of Fractions for one or several right-hand sides."""
    size = len(matrix)
    rows = np.column_stack([matrix, right])
    with localcontext() as context:
        context.prec = WIDE_DIGITS
        if size > MAX_RATIONAL_COLUMNS:
            rows = np.vectorize(lambda v: Decimal(v.numerator) / v.denominator, [object])(rows)
        for k in range(size):
            rows[k, k:] = rows[k, k:] / rows[k, k]
            rows[k + 1 :, k:] -= np.outer(rows[k + 1 :, k], rows[k, k:])
        for k in reversed(range(size)):
            rows[:k, size:] -= np.outer(rows[:k, k], rows[k, size:])
    return fractions(rows[:, size:]).reshape(np.shape(right))


class Fit:
    """The exact fit of one target on independent columns, rounded once at the end.

    `theta` and `std_err` have the intercept first, if there is one.
    """

    def __init__(self, X, y, weights=None, *, intercept=True, alpha=0):
        X = np.asarray(X, dtype=np.float64)
        sums = gram(np.column_stack([np.ones(len(X)), X, y]), weights)
        first = 0 if intercept else 1
        self.xtx, self.xty, yty = sums[first:-1, first:-1], sums[first:-1, -1], sums[-1, -1]
        penalty = np.diag([Fraction(0), *[Fraction(alpha)] * X.shape[1]][first:])
        self.rational = theta = solve(self.xtx + penalty, self.xty)
        self.theta = theta.astype(float)
        self.coef = self.theta[1 - first :]
        self.intercept = self.theta[0] if intercept else 0.0
        self.rss = float(yty - 2 * (theta @ self.xty) + theta @ self.xtx @ theta)
        self.rows = len(X) if weights is None else np.count_nonzero(weights)
        self.df_resid = self.rows - len(theta)
        self.sigma = math.sqrt(self.rss / self.df_resid) if self.df_resid else math.nan
        squares = np.diag(sums)[1:] - (sums[0, 1:] ** 2 / sums[0, 0] if intercept else 0)
        self.spread = np.sqrt(squares[:-1].astype(float))
        self.tss = float(squares[-1])

    @cached_property
    def inverse(self):
        """The inverse of X'WX, in Fractions."""
        return solve(self.xtx, fractions(np.eye(len(self.xtx))))

    @property
    def std_err(self):
        return self.sigma * np.sqrt(np.diag(self.inverse).astype(float))

    def coef_digits(self, coef):
        """The promise's measure: errors scaled by their columns' spread, against the largest."""
        error = np.abs((coef - self.coef) * self.spread).max()
        return _digits(error / np.abs(self.coef * self.spread).max())


def digits(values, expected):
    """The fewest correct digits among the values, 16 at most. Errors about 0 are absolute."""
    expected = np.asarray(expected, dtype=np.float64)
    return _digits(np.max(np.abs(values - expected) / np.where(expected, np.abs(expected), 1)))


def _digits(error):
    return -math.log10(max(error, 1e-16)) if math.isfinite(error) else 0.0
