"""The users' models that the sweep times."""

import numpy as np


def seir(t, y, contact, onset, recovery):
    susceptible, exposed, ill = y
    infections = contact * susceptible * ill / 5000
    return [-infections, infections - onset * exposed, onset * exposed - recovery * ill]


def enzyme(t, y, binding, turnover):
    substrate, complex_, _product = y
    bound = 1e5 * binding * substrate * (0.1 - complex_) - 1e4 * complex_
    return [-bound, bound - turnover * complex_, turnover * complex_]


def ring(times, damping, frequency):
    return np.exp(-damping * times) * np.cos(frequency * times)


def drug(times, absorption, elimination, dose=1.0):
    return dose * absorption / (absorption - elimination) * (np.exp(-elimination * times) - np.exp(-absorption * times))


def gauges(times, wind, track, friction, count=3):
    """A surge at gauges along a coast, shaped (time, gauge)."""
    place = np.linspace(-1, 1, count)
    arrival = 0.4 + 0.2 * friction + 0.1 * place
    return wind**2 * np.exp(-2 * (place - track) ** 2 - 30 * (times[:, None] - arrival) ** 2)


def modes(times, **amplitudes):
    return sum(a * np.sin(k * times) / k + 0.2 * a**2 for k, a in enumerate(amplitudes.values(), start=1))


def dyke(**loads):
    return np.sqrt(sum(k * load**2 for k, load in enumerate(loads.values(), start=1)))
