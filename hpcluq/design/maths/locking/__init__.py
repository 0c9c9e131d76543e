"""The least control strength c at which a Kuramoto network has a stable phase-locked state.

With the control oscillator's phase pinned at 0, and frequencies ω taken about the mean of all, a locked state solves

    Fᵢ = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ) - c sin θᵢ = 0,

and is stable where L = -∂F/∂θ is positive definite. As c falls, the state ends in a fold, where L has a null vector.
Newton's method finds the fold from a neighbour's in a few steps. A root that can't be verified is found again by
following the state down from a large c.

Throughout, `omega` has shape (oscillator,), and the couplings `a` (oscillator, oscillator). Both are scaled so that the
largest |ω| is 1.
"""
