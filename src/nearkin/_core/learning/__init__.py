"""Compiled steps of learning a metric from outcomes."""
