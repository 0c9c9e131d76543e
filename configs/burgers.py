from clawpack import pyclaw, riemann


def setup(a, cells=500):
    """Burgers' equation on [0, 10], from a ramp of half-width a that steepens into a shock at t = 4a."""
    solver = pyclaw.ClawSolver1D(riemann.burgers_1D)
    solver.limiters = pyclaw.limiters.tvd.vanleer
    solver.bc_lower[0] = solver.bc_upper[0] = pyclaw.BC.extrap

    domain = pyclaw.Domain(pyclaw.Dimension(0.0, 10.0, cells, name="x"))
    state = pyclaw.State(domain, 1)
    state.problem_data["efix"] = True
    state.q[0] = (1.25 - 0.25 * (state.grid.x.centers - 3.25) / a).clip(1.0, 1.5)

    controller = pyclaw.Controller()
    controller.solver, controller.solution = solver, pyclaw.Solution(state, domain)
    return controller
