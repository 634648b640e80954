"""
Condensing a training set
=========================

Only the rows near a boundary decide anything. Condensing keeps just enough of them for one neighbour to
label every training row rightly.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits, make_moons
from sklearn.model_selection import train_test_split

from nearkin import CondensedNearestNeighbour, KNeighborsClassifier, plot

condenser = CondensedNearestNeighbour(sampling_strategy="all", random_state=0)
X, y = make_moons(500, noise=0.18, random_state=0)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), sharex=True, sharey=True, layout="constrained")
for (rows, labels), ax in zip([(X, y), condenser.fit_resample(X, y)], axes, strict=True):
    model = KNeighborsClassifier(1).fit(rows, labels)
    plot.decision_boundary(model, X, ax=ax).set_title(f"{len(rows)} rows")
    for label, marker in enumerate("os"):
        ax.scatter(*rows[labels == label].T, s=14, marker=marker, color=("#0072B2", "#E69F00")[label])
plt.show()

# %%
# On handwritten digits, this is what it costs in accuracy.

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

print(f"{'':<12}{'rows':>6}{'training accuracy':>20}{'test accuracy':>16}")
for name, (rows, labels) in {"all rows": (X, y), "condensed": condenser.fit_resample(X, y)}.items():
    model = KNeighborsClassifier(1).fit(rows, labels)
    print(f"{name:<12}{len(rows):>6}{model.score(X, y):>20.3f}{model.score(X_test, y_test):>16.3f}")
