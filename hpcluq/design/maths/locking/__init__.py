"""The least control strength c at and above which a Kuramoto network comes to a phase-locked state from θ = 0.

With phases taken from the control oscillator's, and frequencies ω about the mean of all, a locked state solves

    Fᵢ = ωᵢ + Σⱼ aᵢⱼ sin(θⱼ - θᵢ) - c sin θᵢ = 0,

and is stable where L = -∂F/∂θ is positive definite. As c falls, the state ends in a fold, where L has a null vector.
Newton's method finds the fold from a neighbour's in a few steps. A root that can't be verified is found again by
following the state down from a large c. A sparse network may have other stable states too, so its dynamics are run.

Throughout, `omega` has shape (oscillator,), and the couplings `a` (oscillator, oscillator), with a zero diagonal. Both
are scaled so that the largest |ω| is 1.
"""
