"""Fit one ridge regression of a sweep, whose penalty follows from TASK_INDEX, and save it."""

import os

import numpy as np


def main() -> None:
    penalty = 10.0 ** (int(os.environ["TASK_INDEX"]) / 10 - 3)
    x, y = np.loadtxt("data.csv", delimiter=",", skiprows=1, unpack=True)
    powers = np.vander(x, 6)
    train, test = slice(0, None, 2), slice(1, None, 2)
    gram = powers[train].T @ powers[train] + penalty * np.eye(6)
    weights = np.linalg.solve(gram, powers[train].T @ y[train])
    error = float(np.mean((powers[test] @ weights - y[test]) ** 2))
    np.savez("model.npz", weights=weights, penalty=penalty, error=error)
    print(f"penalty {penalty:.3g}: error {error:.4f}, on {os.environ['TASK_NODE']}")


if __name__ == "__main__":
    main()
