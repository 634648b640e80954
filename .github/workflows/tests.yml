name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  NEARKIN_ALL_KERNELS: "1"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install . --group test
      - run: python -m pytest

  check:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test-sklearn, test-scipy, test-sanitize, test-floors, test-newest]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.target == 'test-newest' && '3.14' || '3.11' }}
      - run: make ${{ matrix.target }}
