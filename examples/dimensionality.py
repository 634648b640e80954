"""
The curse of dimensionality
===========================

In many dimensions the nearest rows are hardly near: a cube that holds 1% of uniform data spans most of
every column. So columns of noise drown the pixels of handwritten digits, until PCA finds them again.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from nearkin import KNeighborsClassifier, diagnose, edge_length

pixels, y = load_digits(return_X_y=True)
noise = np.random.default_rng(0).normal(scale=4, size=(len(y), 2000))
models = KNeighborsClassifier(), make_pipeline(PCA(10, random_state=0), KNeighborsClassifier())

extras, accuracies = (0, 500, 1000, 2000), []
for extra in extras:
    X = np.hstack([pixels, noise[:, :extra]])
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    accuracies.append([model.fit(X_train, y_train).score(X_test, y_test) for model in models])

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
columns = np.arange(1, 51)
left.plot(columns, edge_length(0.01, columns))
left.set(xlabel="columns", ylabel="edge of a cube that holds 1% of the rows", ylim=(0, 1))
right.plot(extras, accuracies, "o-", label=["all columns", "10 principal components"])
right.set(xlabel="columns of noise beside the 64 pixels", ylabel="accuracy")
right.legend()
plt.show()

# %%
# ``diagnose`` sees the trouble without fitting a model.

print(diagnose(X, y))
