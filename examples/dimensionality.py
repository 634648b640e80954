"""The curse of dimensionality: columns of noise drown the digits' pixels, and PCA finds them again."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from nearkin import KNeighborsClassifier, diagnose, edge_length

pixels, y = load_digits(return_X_y=True)
noise = np.random.default_rng(0).normal(scale=4, size=(len(y), 2000))
models = KNeighborsClassifier(), make_pipeline(PCA(10, random_state=0), KNeighborsClassifier())

print(f"{'columns':>8}{'edge holding 1%':>17}{'accuracy':>10}{'with PCA':>10}")
for extra in (0, 1000, 2000):
    X = np.hstack([pixels, noise[:, :extra]])
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    plain, reduced = (model.fit(X_train, y_train).score(X_test, y_test) for model in models)
    print(f"{X.shape[1]:>8}{edge_length(0.01, X.shape[1]):>17.3f}{plain:>10.3f}{reduced:>10.3f}")

print()
print(diagnose(X, y))
