"""
Finding a rare class
====================

Find the few patients whose diabetes progresses fastest. Accuracy hides that a plain model misses them.
Weights and resampling find more of them, at the price of false alarms.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.metrics import accuracy_score, precision_score, recall_score
from sklearn.model_selection import StratifiedKFold

from nearkin import SMOTE, KNeighborsClassifier, RandomOverSampler

X, progression = load_diabetes(return_X_y=True)
y = progression > np.quantile(progression, 0.9)
remedies = {
    "none": (None, None),
    "class_weight": (None, "balanced"),
    "oversampling": (RandomOverSampler(random_state=0), None),
    "SMOTE": (SMOTE(random_state=0), None),
}

print(f"{y.sum()} of {len(y)} patients are in the rare class.")
scores = pd.DataFrame(columns=["accuracy", "precision", "recall"], dtype=float)
for name, (sampler, class_weight) in remedies.items():
    predicted = np.empty_like(y)
    for train, test in StratifiedKFold(shuffle=True, random_state=0).split(X, y):
        # Resample the training rows only: copies of a test row would give its label away.
        rows = sampler.fit_resample(X[train], y[train]) if sampler else (X[train], y[train])
        predicted[test] = KNeighborsClassifier(15, class_weight=class_weight).fit(*rows).predict(X[test])
    scores.loc[name] = [score(y, predicted) for score in (accuracy_score, precision_score, recall_score)]

print(scores.round(2))
scores.plot.bar(rot=0, xlabel="remedy", ylim=(0, 1.05), figsize=(7, 4)).legend(ncols=3)
plt.show()
