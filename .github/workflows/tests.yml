name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    env:
      NEARKIN_ALL_KERNELS: "1"
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install . --group test
      - run: python -m pytest -n auto

  check:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, docs, test-peers, test-patched, test-sanitize, test-floors, test-newest, test-newest-peers]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ startsWith(matrix.target, 'test-newest') && '3.14' || '3.11' }}
      - run: make ${{ matrix.target }} NEWEST_PYTHON=python
