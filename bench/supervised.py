"""Real tables with an outcome to predict, as the packages that ship them have them.

A table loses only the columns that give its outcome away, the rows whose outcome is missing, and in two cases
its identifiers, which are digits stored as text.
"""

import lzma
import tempfile
import warnings
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets as bundled

from bench import datasets

# An entry of R's lazy-load database starts with its length in this many bytes.
LENGTH_BYTES = 4


@cache
def _r_data(package):
    """The data folder of an R package, unpacked from Debian's build."""
    folder = datasets.CACHE / f"r-cran-{package.lower()}"
    if not folder.exists():
        datasets.CACHE.mkdir(parents=True, exist_ok=True)
        download = Path(tempfile.mkdtemp(dir=datasets.CACHE))
        datasets.from_debian(folder.name, download)
        download.replace(folder)
    return next(folder.glob(f"usr/lib/R/*library/{package}/data"))


def _from_r(package, name):
    import pyreadr
    import rdata

    folder = _r_data(package)
    if (folder / f"{name}.rda").exists():
        return pyreadr.read_r(folder / f"{name}.rda")[name]
    with warnings.catch_warnings(action="ignore"):
        start, size = rdata.read_rds(folder / "Rdata.rdx")["variables"][name]
    entry = (folder / "Rdata.rdb").read_bytes()[start + LENGTH_BYTES : start + size]
    with tempfile.NamedTemporaryFile(suffix=".rds") as file:
        file.write(_decompressed(entry))
        file.flush()
        return pyreadr.read_r(file.name)[None]


def _decompressed(entry):
    if entry.startswith(b"Z"):
        return lzma.decompress(entry[1:], lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 9}])
    return zlib.decompress(entry)


def r(package, name, target, drop=""):
    def read():
        # R's integers arrive as Python objects if some are missing.
        table = _from_r(package, name).infer_objects()
        return table.drop(columns=[target, *drop.split()]), table[target]

    return read


def sample(name, rows):
    def read():
        X, y = datasets.load(name)
        kept = np.random.default_rng(0).permutation(len(X))[:rows]
        return pd.DataFrame(X).iloc[kept], pd.Series(y).iloc[kept]

    return read


def arrival_delays():
    X, origin = sample("flights", 20_000)()
    return X.drop(columns=["arr_delay", "arr_time"]).assign(origin=origin), X["arr_delay"]


def sklearn(load):
    return partial(load, return_X_y=True, as_frame=True)


class Table(NamedTuple):
    """`unseen` tables played no part in the design of the Auto classes."""

    read: Callable[[], tuple[pd.DataFrame, pd.Series]]
    unseen: bool = False


REGRESSION = {
    "meats": Table(r("modeldata", "meats", "fat", "water protein")),
    "ozone": Table(r("mlbench", "Ozone", "V4")),
    "diabetes": Table(sklearn(bundled.load_diabetes)),
    "boston": Table(r("mlbench", "BostonHousing", "medv", "b")),
    "biomass": Table(r("modeldata", "biomass", "HHV")),
    "car prices": Table(r("modeldata", "car_prices", "Price")),
    "sacramento": Table(r("modeldata", "Sacramento", "price")),
    "concrete": Table(r("modeldata", "concrete", "compressive_strength")),
    "ames": Table(r("modeldata", "ames", "Sale_Price")),
    "doctor visits": Table(r("AER", "NMES1988", "visits")),
    "check times": Table(r("modeldata", "check_times", "check_time")),
    "diamonds": Table(sample("diamonds", 50_000)),
    "penguins": Table(r("modeldata", "penguins", "body_mass_g")),
    "house prices": Table(r("AER", "HousePrices", "price")),
    "crime": Table(r("AER", "Guns", "violent", "murder robbery")),
    "salaries": Table(r("modeldata", "stackoverflow", "Salary")),
    "ridership": Table(r("modeldata", "Chicago", "ridership")),
    "flights": Table(arrival_delays),
    "wages": Table(r("AER", "CPS1988", "wage")),
    "soils": Table(r("MASS", "gilgais", "e80"), unseen=True),
    "professors": Table(r("carData", "Salaries", "salary"), unseen=True),
    "districts": Table(r("AER", "CASchools", "math", "read district school"), unseen=True),
    "teaching": Table(r("AER", "TeachingRatings", "eval"), unseen=True),
    "solder": Table(r("rpart", "solder", "skips"), unseen=True),
    "hourly pay": Table(r("carData", "SLID", "wages"), unseen=True),
    "panel wages": Table(r("AER", "PSID7682", "wage"), unseen=True),
    "test scores": Table(r("AER", "CollegeDistance", "score"), unseen=True),
    "light chains": Table(r("survival", "flchain", "lambda", "flc.grp"), unseen=True),
}
CLASSIFICATION = {
    "sonar": Table(r("mlbench", "Sonar", "Class")),
    "glass": Table(r("mlbench", "Glass", "Type")),
    "ionosphere": Table(r("mlbench", "Ionosphere", "Class")),
    "soybean": Table(r("mlbench", "Soybean", "Class")),
    "pima": Table(r("mlbench", "PimaIndiansDiabetes2", "diabetes")),
    "vehicle": Table(r("mlbench", "Vehicle", "Class")),
    "attrition": Table(r("modeldata", "attrition", "Attrition")),
    "digits": Table(sklearn(bundled.load_digits)),
    "dna": Table(r("mlbench", "DNA", "Class")),
    "job lengths": Table(r("modeldata", "hpc_data", "class")),
    "credit": Table(r("modeldata", "credit_data", "Status")),
    "spam": Table(r("kernlab", "spam", "type")),
    "churn": Table(r("modeldata", "mlc_churn", "churn")),
    "letter": Table(r("mlbench", "LetterRecognition", "lettr")),
    "adult": Table(partial(datasets.load, "adult")),
    "alzheimer": Table(r("modeldata", "ad_data", "Class")),
    "house votes": Table(r("mlbench", "HouseVotes84", "Class")),
    "breast cancer": Table(sklearn(bundled.load_breast_cancer)),
    "cells": Table(r("modeldata", "cells", "class", "case")),
    "mortgages": Table(r("AER", "HMDA", "deny")),
    "fashion": Table(sample("fashion", 2_000)),
    "satellite": Table(r("mlbench", "Satellite", "classes")),
    "telecom": Table(r("modeldata", "wa_churn", "churn")),
    "parkinson": Table(r("modeldata", "pd_speech", "class"), unseen=True),
    "musk": Table(r("kernlab", "musk", "Class"), unseen=True),
    "school tracks": Table(r("AER", "GSOEP9402", "school"), unseen=True),
    "biopsies": Table(r("mlbench", "BreastCancer", "Class", "Id"), unseen=True),
    "labour": Table(r("AER", "SwissLabor", "participation"), unseen=True),
    "vowel": Table(r("mlbench", "Vowel", "Class"), unseen=True),
    "plebiscite": Table(r("carData", "Chile", "vote"), unseen=True),
    "insurance": Table(r("AER", "HealthInsurance", "insurance"), unseen=True),
    "incomes": Table(r("kernlab", "income", "INCOME"), unseen=True),
    "caravans": Table(r("kernlab", "ticdata", "CARAVAN"), unseen=True),
    "loans": Table(r("modeldata", "lending_club", "Class"), unseen=True),
    "shuttle": Table(sample("shuttle", 50_000), unseen=True),
}
TABLES = REGRESSION | CLASSIFICATION


def load(name):
    """Return a frame and an array of outcomes: numbers to regress, or codes of classes."""
    X, y = TABLES[name].read()
    known = y.notna().to_numpy()
    X, y = X[known].reset_index(drop=True).rename(columns=str), y[known]
    return X, y.to_numpy(float) if name in REGRESSION else pd.factorize(y, sort=True)[0]
