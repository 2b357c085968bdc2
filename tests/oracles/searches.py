"""MFO, EO and HHO agent by agent. They draw the same random numbers as ours, so whole runs must agree."""

import math

import numpy as np


def moth_flame(f, lo, hi, N, T, rng):
    moths, previous, flames = rng.uniform(lo, hi, (N, len(lo))), None, []
    for it in range(1, T + 1):
        moths = moths.clip(lo, hi)
        current = [(f(moth), moth.copy()) for moth in moths]
        flames = sorted(current if it == 1 else previous + flames, key=lambda pair: pair[0])[:N]
        previous, kept, a = current, int(N - it * (N - 1) / T + 0.5), -1 - it / T
        u = rng.random(moths.shape, np.float32).astype(float)
        for i, j in np.ndindex(moths.shape):
            t = a + (1 - a) * u[i, j]
            centre = flames[i if i + 1 <= kept else kept - 1][1][j]
            moths[i, j] = (
                abs(flames[i][1][j] - moths[i, j]) * math.exp(t) * math.cos(2 * math.pi * t) + centre
            )


def equilibrium(f, lo, hi, N, T, rng):
    C, old = rng.uniform(lo, hi, (N, len(lo))), None
    slots, best = [np.zeros(len(lo))] * 4, [math.inf] * 4
    for it in range(T):
        C = C.clip(lo, hi)
        fit = [f(c) for c in C]
        for c, cost in zip(C, fit, strict=True):
            for s in range(4):
                if cost < best[s] and all(cost > earlier for earlier in best[:s]):
                    slots[s], best[s] = c.copy(), cost
                    break
        for i in range(N if old else 0):
            if old[0][i] < fit[i]:
                fit[i], C[i] = old[0][i], old[1][i]
        old, pool, tau = (fit, C.copy()), [*slots, sum(slots) / 4], (1 - it / T) ** (it / T)
        draws = 1 - rng.random(C.shape), rng.random(C.shape), rng.random((N, 3))
        for i, (lam, r, (pick, r1, r2)) in enumerate(zip(*draws, strict=True)):
            e, F = pool[int(5 * pick)], 2 * np.sign(r - 0.5) * (np.exp(-lam * tau) - 1)
            G = 0.5 * r1 * (r2 >= 0.5) * (e - lam * C[i]) * F
            C[i] = e + (C[i] - e) * F + G / lam * (1 - F)


def harris_hawks(f, lo, hi, N, T, rng):
    X, b, b_cost = rng.uniform(lo, hi, (N, len(lo))), None, math.inf
    for t in range(T):
        X = X.clip(lo, hi)
        fit = [f(x) for x in X]
        if min(fit) < b_cost:
            b, b_cost = X[np.argmin(fit)].copy(), min(fit)
        for i, (e, j, q, k, r1, r2) in enumerate(rng.random((N, 6))):
            E, J, x, m = 2 * (1 - t / T) * (2 * e - 1), 2 * (1 - j), X[i], X.mean(axis=0)
            if abs(E) >= 1:
                other = X[int(N * k)]
                X[i] = other - r1 * abs(other - 2 * r2 * x) if q < 0.5 else b - m - r1 * (lo + r2 * (hi - lo))
            elif q >= 0.5:
                X[i] = b - x - E * abs(J * b - x) if abs(E) >= 0.5 else b - E * abs(b - x)
            elif f(Y := b - E * abs(J * b - (x if abs(E) >= 0.5 else m))) < fit[i]:
                X[i] = Y
            else:
                S, (u, v) = rng.random(len(lo)), rng.standard_normal((2, len(lo)))
                if f(Z := Y + S * 0.6965745 * u / abs(v) ** (2 / 3)) < fit[i]:
                    X[i] = Z
