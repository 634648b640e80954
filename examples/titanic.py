"""Who survived the Titanic: first from age and fare on the complete rows, then from the whole table."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import train_test_split

from nearkin import KNeighborsClassifierCV, plot


def study(title, X, y, path, **options):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
    model = KNeighborsClassifierCV(**options).fit(X_train, y_train)
    print(f"{title}: {len(X)} rows")
    print(f"  chosen: {model.best_params_}")
    print(f"  cross-validated accuracy: {model.best_score_:.1%}")
    print(f"  held-out accuracy:        {model.score(X_test, y_test):.1%}")
    print(f"  always {y_train.mode()[0]!r}: {(y_test == y_train.mode()[0]).mean():.1%}")

    figure, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
    features = ["Age", "Fare"]
    plot.score_curve(model, ax=axes[0]).set_title("Choosing k")
    plot.decision_boundary(model, X_train, y_train, features=features, ax=axes[1]).set_title("Training rows")
    plot.predictions(model, X_test, y_test, features=features, ax=axes[2]).set_title("Held-out rows")
    figure.suptitle(title)
    figure.savefig(path)
    print(f"  saved {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="Kaggle's train.csv")
    parser.add_argument("--output", type=Path, default=Path("build"), help="the folder for the plots")
    arguments = parser.parse_args()
    passengers = pd.read_csv(arguments.csv)
    outcome = passengers["Survived"].map({0: "died", 1: "survived"})
    arguments.output.mkdir(parents=True, exist_ok=True)

    complete = passengers.dropna().index
    X = passengers.loc[complete, ["Age", "Fare"]]
    study("Age and fare, scaled", X, outcome[complete], arguments.output / "titanic-age-fare.png")

    X = passengers[["Pclass", "Sex", "Age", "SibSp", "Parch", "Fare", "Embarked"]]
    path = arguments.output / "titanic-table.png"
    study("With categories and missing values", X, outcome, path, weights=["uniform", "distance"])


if __name__ == "__main__":
    main()
