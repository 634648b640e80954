"""Stochastic gradient descent on the leave-one-out error of a soft nearest-neighbour mean.

A neighbour at distance d votes with exp(-d), where d is the root of a weighted sum of one term for each
column. The descent moves the logarithms of the weights, by Adam's rule (Kingma and Ba, 2015).
"""

cimport cython
from libc.math cimport exp, expf, fabsf, powf, sqrt, sqrtf
from libc.stdint cimport int64_t

import numpy as np

ctypedef float real

include "votes/linear_algebra.pxi"


cdef struct Settings:
    # `nearkin._learning.descent` gives the values, and says what each is.
    int batch
    double momentum
    double memory
    double shared_scale
    double least_error
    double softening
    double greatest_fall
    double greatest_rise


@cython.final
cdef class Descent:
    """Holds the stored rows, and the state of the descent between one search and the next.

    A column's term is ``min(abs(a - b) ** power, cap)``, so a cap of 1 compares the codes of a category.
    `prior` pulls the log weights towards `start`, give or take a common factor.
    """

    cdef const float[:, ::1] rows, targets
    cdef const float[::1] masses, caps
    cdef const double[::1] start
    cdef float power
    cdef double prior
    cdef Settings settings

    cdef double[::1] logs, mean_gradient, mean_square
    cdef float[::1] weights
    cdef double mean_error
    cdef int steps

    # Working memory: for one query, and then the sums over one batch.
    cdef float[:, ::1] terms
    cdef float[::1] distances, shares, predicted, errors
    cdef float[::1] gradient
    cdef double batch_error

    def __init__(self, rows, targets, masses, caps, power, start, prior, neighbors, settings):
        self.rows = rows
        self.targets = targets
        self.masses = masses
        self.caps = caps
        self.power = power
        self.start = start
        self.prior = prior
        self.settings = settings
        columns = len(start)
        self.logs = np.array(start)
        self.mean_gradient = np.zeros(columns)
        self.mean_square = np.zeros(columns)
        self.weights = np.append(np.exp(start), np.zeros(padded(columns) - columns)).astype(np.float32)
        self.terms = np.zeros((neighbors, padded(columns)), np.float32)
        self.distances = np.empty(neighbors, np.float32)
        self.shares = np.empty(neighbors, np.float32)
        self.predicted = np.empty(targets.shape[1], np.float32)
        self.errors = np.empty(targets.shape[1], np.float32)
        self.gradient = np.zeros(columns, np.float32)

    @property
    def log_weights(self):
        return np.array(self.logs)

    def run(
        self, const float[:, ::1] queries, const int64_t[::1] own, const int64_t[:, ::1] found,
        const double[::1] step_sizes,
    ):
        """Take a step of each size, going round the queries. Query i stands for row own[i], which cannot vote on it."""
        cdef Py_ssize_t step, query = 0
        with nogil:
            for step in range(step_sizes.shape[0]):
                for _ in range(self.settings.batch):
                    self.measure(&queries[query, 0], &found[query, 0])
                    self.add_gradient(own[query], &found[query, 0])
                    query = (query + 1) % queries.shape[0]
                self.step(step_sizes[step])

    cdef void measure(self, const float* query, const int64_t* found) noexcept nogil:
        cdef Py_ssize_t i, j, columns = self.rows.shape[1]
        cdef const float* caps = &self.caps[0]
        cdef const float* row
        cdef float* terms
        for i in range(self.terms.shape[0]):
            row = &self.rows[found[i], 0]
            terms = &self.terms[i, 0]
            if self.power == 2:
                for j in range(columns):
                    terms[j] = min((row[j] - query[j]) * (row[j] - query[j]), caps[j])
            elif self.power == 1:
                for j in range(columns):
                    terms[j] = min(fabsf(row[j] - query[j]), caps[j])
            else:
                for j in range(columns):
                    terms[j] = min(powf(fabsf(row[j] - query[j]), self.power), caps[j])
            self.distances[i] = sqrtf(dot(terms, &self.weights[0], self.terms.shape[1]) + self.settings.softening)

    cdef void share_out(self, int64_t own, const int64_t* found) noexcept nogil:
        cdef Py_ssize_t i, count = self.shares.shape[0]
        cdef float nearest = self.distances[found[0] == own]
        cdef float total = 0
        for i in range(count):
            if found[i] != own:
                nearest = min(nearest, self.distances[i])
        for i in range(count):
            self.shares[i] = 0 if found[i] == own else self.masses[found[i]] * expf(nearest - self.distances[i])
            total += self.shares[i]
        for i in range(count):
            self.shares[i] /= total

    cdef void add_gradient(self, int64_t own, const int64_t* found) noexcept nogil:
        """Of one query's squared error, with respect to the weights."""
        cdef Py_ssize_t i, j, outputs = self.targets.shape[1]
        cdef float* predicted = &self.predicted[0]
        cdef float* errors = &self.errors[0]
        cdef const float* target
        cdef float slope
        self.share_out(own, found)
        for j in range(outputs):
            predicted[j] = 0
        for i in range(self.shares.shape[0]):
            add_multiple(predicted, self.shares[i], &self.targets[found[i], 0], outputs)
        for j in range(outputs):
            errors[j] = predicted[j] - self.targets[own, j]
            self.batch_error += self.masses[own] * errors[j] * errors[j]
        for i in range(self.shares.shape[0]):
            target = &self.targets[found[i], 0]
            slope = 0
            for j in range(outputs):
                slope += errors[j] * (predicted[j] - target[j])
            slope *= self.masses[own] * self.shares[i] / self.distances[i]
            add_multiple(&self.gradient[0], slope, &self.terms[i, 0], self.gradient.shape[0])

    cdef void step(self, double size) noexcept nogil:
        """Descend on the logarithm of the error, so that the prior counts the same whatever the noise."""
        cdef Settings settings = self.settings
        cdef Py_ssize_t j, columns = self.logs.shape[0]
        cdef double gradient, square, error, common_shift = 0, common_square = 0
        self.steps += 1
        # Running means start at 0. These are the shares of their weight that has been filled since.
        cdef double momentum_filled = 1 - settings.momentum ** self.steps
        cdef double memory_filled = 1 - settings.memory ** self.steps
        self.mean_error += (1 - settings.memory) * (self.batch_error - self.mean_error)
        error = self.mean_error / memory_filled + settings.least_error * settings.batch
        self.batch_error = 0
        for j in range(columns):
            common_shift += (self.logs[j] - self.start[j]) / columns
        for j in range(columns):
            gradient = self.gradient[j] * self.weights[j] / error
            gradient += self.prior * (self.logs[j] - self.start[j] - common_shift)
            self.gradient[j] = 0
            self.mean_gradient[j] += (1 - settings.momentum) * (gradient - self.mean_gradient[j])
            self.mean_square[j] += (1 - settings.memory) * (gradient * gradient - self.mean_square[j])
            common_square += self.mean_square[j] / columns
        for j in range(columns):
            square = self.mean_square[j] + settings.shared_scale * (common_square - self.mean_square[j])
            if square > 0:
                self.logs[j] -= size * self.mean_gradient[j] / momentum_filled / sqrt(square / memory_filled)
            self.logs[j] = max(self.logs[j], self.start[j] - settings.greatest_fall)
            self.logs[j] = min(self.logs[j], self.start[j] + settings.greatest_rise)
            self.weights[j] = exp(self.logs[j])
