"""The weights that several smoothers give to each query's neighbours, and predictions from them."""

from libc.math cimport exp, log
from libc.stdint cimport int64_t

ctypedef float real

include "votes/linear.pxi"
include "learning/kriging.pxi"


cpdef enum Shape:
    UNIFORM
    TRIANGULAR
    PEAKED  # triangular, over the square of the distance
    KRIGING  # triangular, and then kriged with the ridge as the noise
    TREND  # uniform, and then tilted to a plane over the trend's forecasts


cdef struct Settings:
    # `nearkin._learning.blend` gives the values, and says what each is.
    double peak_width
    double tolerance
    double kriging_reach


cdef packed struct Smoother:
    # A weighted mean of k neighbours, tilted to a plane if the ridge is above 0.
    int64_t k
    int64_t shape
    double ridge
    double share


cdef void weigh(
    Smoother smoother, const double* distances, const int64_t* found, const double* masses, double peak_width,
    double* weights,
) noexcept nogil:
    """Shapes reach 0 at neighbour k + 1, unless that would leave no weight."""
    cdef Py_ssize_t i
    cdef double near, total = 0, edge = distances[smoother.k]
    cdef bint tapers = smoother.shape not in (UNIFORM, TREND) and distances[0] < edge
    cdef double per_edge = 1 / edge if tapers else 0
    for i in range(smoother.k):
        weights[i] = 1 if masses == NULL else masses[found[i]]
        if tapers:
            near = distances[i] * per_edge
            weights[i] *= (edge - distances[i]) * per_edge
            if smoother.shape == PEAKED:
                weights[i] /= (near + peak_width) * (near + peak_width)
        total += weights[i]
    for i in range(smoother.k):
        weights[i] /= total


cdef void write_offsets(
    Plane plane, const float[:, ::1] rows, const float* query, const int64_t* found
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const float* row
    cdef float* offset
    for i in range(plane.offsets.shape[0]):
        row = &rows[found[i], 0]
        offset = &plane.offsets[i, 0]
        for j in range(rows.shape[1]):
            offset[j] = row[j] - query[j]


def smoother_weights(
    const Smoother[::1] smoothers, const float[:, ::1] rows, const float[:, ::1] row_forecasts,
    const double[::1] masses, const float[:, ::1] queries, const float[:, ::1] query_forecasts,
    const double[:, ::1] distances, const int64_t[:, ::1] found, Settings settings, bint blended,
):
    """Weights of shape (smoothers, queries, neighbours), or if `blended` (1, queries, neighbours).

    `distances` has a column more than the largest k. `masses` multiplies each row's weight, or is None.
    """
    cdef Py_ssize_t query, s, i, width = distances.shape[1] - 1
    cdef Py_ssize_t most_in_space = 0, most_kriged = 0, most_by_trend = 0
    cdef Smoother smoother
    for s in range(smoothers.shape[0]):
        smoother = smoothers[s]
        if smoother.shape == TREND:
            most_by_trend = max(most_by_trend, smoother.k)
        elif smoother.ridge > 0:
            most_in_space = max(most_in_space, smoother.k)
        if smoother.shape == KRIGING:
            most_kriged = max(most_kriged, smoother.k)
    cdef Plane in_space = Plane(most_in_space, rows.shape[1], settings.tolerance)
    cdef Plane by_trend = Plane(most_by_trend, row_forecasts.shape[1], settings.tolerance)
    cdef Kriging kriging = Kriging(most_kriged, rows.shape[1], settings.kriging_reach) if most_kriged else None
    result = np.zeros((1 if blended else smoothers.shape[0], queries.shape[0], width))
    cdef double[:, :, ::1] out = result
    cdef double[::1] weights = np.empty(width)
    cdef const double* row_masses = NULL
    if masses is not None:
        row_masses = &masses[0]
    cdef double total
    with nogil:
        for query in range(queries.shape[0]):
            write_offsets(in_space, rows, &queries[query, 0], &found[query, 0])
            write_offsets(by_trend, row_forecasts, &query_forecasts[query, 0], &found[query, 0])
            for s in range(smoothers.shape[0]):
                smoother = smoothers[s]
                weigh(smoother, &distances[query, 0], &found[query, 0], row_masses, settings.peak_width, &weights[0])
                if smoother.shape == KRIGING:
                    kriging.fit(in_space.offsets, &weights[0], smoother.k, smoother.ridge)
                elif smoother.shape == TREND:
                    by_trend.tilt(&weights[0], smoother.k, smoother.ridge)
                elif smoother.ridge > 0:
                    in_space.tilt(&weights[0], smoother.k, smoother.ridge)
                # Single precision leaves the total a little off 1.
                total = 0
                for i in range(smoother.k):
                    total += weights[i]
                for i in range(smoother.k):
                    out[0 if blended else s, query, i] += smoother.share / total * weights[i]
    return result


def value_sums(const double[:, ::1] weights, const int64_t[:, ::1] found, const double[:, ::1] values):
    """Each query's weighted sum of its neighbours' rows of `values`."""
    result = np.zeros((weights.shape[0], values.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t query, i, j
    with nogil:
        for query in range(weights.shape[0]):
            for i in range(weights.shape[1]):
                for j in range(values.shape[1]):
                    sums[query, j] += weights[query, i] * values[found[query, i], j]
    return result


def label_sums(
    const double[:, ::1] weights, const int64_t[:, ::1] found, const int64_t[::1] labels, const int64_t[::1] starts,
    const int64_t[::1] pooled_labels, const double[::1] pooled_shares, n_classes,
):
    """Each query's total weight by label.

    A row of label ``-1 - pool`` votes as that pool does: by its line of the CSR matrix of pools by labels.
    """
    result = np.zeros((weights.shape[0], n_classes))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t query, i, entry, label
    with nogil:
        for query in range(weights.shape[0]):
            for i in range(weights.shape[1]):
                label = labels[found[query, i]]
                if label >= 0:
                    sums[query, label] += weights[query, i]
                else:
                    for entry in range(starts[-1 - label], starts[-label]):
                        sums[query, pooled_labels[entry]] += weights[query, i] * pooled_shares[entry]
    return result


def calibrated(
    const double[:, ::1] sums, const double[:, ::1] distances, const double[:, ::1] log_forecasts,
    const int64_t[::1] ends, double power, const double[::1] offsets, const double[::1] slopes,
    const double[::1] floor, double typical, const double[::1] prior, double trust, double nearest, double farthest,
):
    """Probabilities from sums by class, as `Probabilities` describes. Each output's classes stop at its end."""
    result = np.zeros((sums.shape[0], sums.shape[1]))
    cdef double[:, ::1] out = result
    cdef Py_ssize_t query, output, j, start
    cdef double total, floors, vote, odds, remoteness
    with nogil:
        for query in range(sums.shape[0]):
            remoteness = log(nearest + min(distances[query, 0] / typical, farthest))
            start = 0
            for output in range(ends.shape[0]):
                total = 0
                floors = 0
                for j in range(start, ends[output]):
                    vote = max(sums[query, j], 0) + prior[j]
                    if vote > 0:
                        odds = power * log(vote) + offsets[j] + slopes[j] * remoteness
                        out[query, j] = exp(odds + trust * log_forecasts[query, j] if trust else odds)
                    total += out[query, j]
                    floors += floor[j]
                for j in range(start, ends[output]):
                    out[query, j] = (out[query, j] / total + floor[j]) / (1 + floors)
                start = ends[output]
    return result
