"""Shrink a training set of handwritten digits, and see what that costs in accuracy."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from nearkin import CondensedNearestNeighbour, KNeighborsClassifier

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
condensed = CondensedNearestNeighbour(sampling_strategy="all", random_state=0).fit_resample(X, y)

print(f"{'':<12}{'rows':>6}{'training accuracy':>20}{'test accuracy':>16}")
for name, (rows, labels) in {"all rows": (X, y), "condensed": condensed}.items():
    model = KNeighborsClassifier(n_neighbors=1).fit(rows, labels)
    print(f"{name:<12}{len(rows):>6}{model.score(X, y):>20.3f}{model.score(X_test, y_test):>16.3f}")
