"""
Speeding up scikit-learn's DBSCAN
=================================

DBSCAN groups the high ground of real terrain into ridges. It spends most of its time searching, so
``nearkin.patch()`` speeds it up, and its labels stay the same.
"""

from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from sklearn.cluster import DBSCAN

import nearkin

terrain = get_sample_data("jacksboro_fault_dem.npz")["elevation"]
high = np.argwhere(terrain > 600)


def ridges(name):
    start = perf_counter()
    labels = DBSCAN(eps=2.5, min_samples=12).fit_predict(high)
    print(f"{name}: {labels.max() + 1} ridges among {len(high):,} points in {perf_counter() - start:.2f} s")
    return labels


before = ridges("unpatched")
with nearkin.patch():
    after = ridges("patched")
assert (before == after).all()

figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
ax.imshow(terrain, cmap="Greys")
ax.scatter(*high[after >= 0, ::-1].T, c=after[after >= 0] % 10, s=1, cmap="tab10")
ax.set_axis_off()
plt.show()
