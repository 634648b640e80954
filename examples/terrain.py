"""
Cleaning and gridding a survey
==============================

Heights of real terrain are measured at scattered points, and a few of the readings are wild. A tree finds
the readings that disagree with those around them, and then fills a regular grid from the rest.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data

from nearkin.spatial import KDTree

terrain = get_sample_data("jacksboro_fault_dem.npz")["elevation"]  # in metres
grid = np.indices(terrain.shape).reshape(2, -1).T
rng = np.random.default_rng(0)
points = rng.permutation(grid)[:20_000]
wild = rng.random(len(points)) < 0.01
heights = terrain[*points.T] + wild * rng.uniform(300, 900, len(points))

_, around = KDTree(points).query(points, k=9)
sound = np.abs(heights - np.median(heights[around], axis=1)) < 200
print(f"Dropped {(~sound).sum()} readings, among them {(wild & ~sound).sum()} of the {wild.sum()} wild ones.")


def gridded(points, heights):
    """Each cell's height, from its six nearest readings, weighted by inverse squared distance."""
    distances, nearest = KDTree(points).query(grid, k=6)
    weights = 1 / np.maximum(distances, 1e-6) ** 2
    return np.average(heights[nearest], axis=1, weights=weights).reshape(terrain.shape)


surveys = {"All readings": gridded(points, heights), "Cleaned": gridded(points[sound], heights[sound])}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
for (name, surface), ax in zip(surveys.items(), axes, strict=True):
    image = ax.imshow(surface, cmap="cividis", vmin=terrain.min(), vmax=terrain.max())
    error = np.sqrt(np.mean((surface - terrain) ** 2))
    ax.set(title=f"{name}: RMS error {error:.0f} m", xticks=[], yticks=[])
figure.colorbar(image, label="height, m")
plt.show()
