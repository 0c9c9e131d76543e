"""Least-squares linear splines with free knots: equation 3.1 and Algorithm 1 of the LUQ paper, compiled.

With running sums of t, t², y and t·y, any segment's moments are two look-ups (samples.py). The best values for given
knots are then a tridiagonal solve, whose cost does not depend on the series' length (values.py). The knots move by
Gauss-Newton steps (knots.py), and more are added until the spline settles (adaptive.py).

Time runs from 0 to 1 here. Every segment holds at least two samples, so its line is always determined. Throughout, `n`
is how many samples are loaded, and `m` how many knots are in use. An index is made unsigned where that spares Numba's
test for a negative one in an inner loop.
"""
