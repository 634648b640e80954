"""
Finding wrong labels in a data set
==================================

A row whose neighbours all have another label is worth a second look. Here 30 handwritten digits are given
wrong labels, and one search of every row's neighbours finds them. The rows could as well be embeddings.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from nearkin import Index

X, truth = load_digits(return_X_y=True)
rng = np.random.default_rng(0)
spoilt = rng.choice(len(X), 30, replace=False)
labels = truth.copy()
labels[spoilt] = (truth[spoilt] + rng.integers(1, 10, len(spoilt))) % 10

neighbors = Index(X, "cosine").search(None, k=10).indices  # no row is its own neighbour
agreement = (labels[neighbors] == labels[:, None]).mean(axis=1)
suspects = np.argsort(agreement, kind="stable")[: len(spoilt)]
print(f"{np.isin(suspects, spoilt).sum()} of the {len(suspects)} most suspect rows have a wrong label.")

figure, axes = plt.subplots(4, 6, figsize=(6, 4.8), layout="constrained")
for suspect, row_of_axes in zip(suspects, axes, strict=False):
    for row, ax in zip([suspect, *neighbors[suspect]], row_of_axes, strict=False):
        ax.imshow(X[row].reshape(8, 8), cmap="Reds" if row == suspect else "Greys")
        ax.set(title=f'"{labels[row]}"', xticks=[], yticks=[])
figure.suptitle("Four suspects, and their nearest neighbours")
plt.show()
