name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a test runs the last release's code
      - run: git config --global --add safe.directory "$PWD" && bash .ci/run

  # The quick tests where .ci/run does not reach. A test that needs an outside tool, such as dcm2niix, skips here.
  quick:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-latest, python: "3.11" }
          - { os: macos-latest, python: "3.11" }
          - { os: ubuntu-latest, python: "3.14" } # the newest for which ONNX Runtime and GDCM have wheels
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # Without the lock, which was made on Linux with Python 3.11, so this installs what a user gets.
      - run: python -m pip install -e ".[dev]"
      - run: coil2coil demo -o "${{ runner.temp }}/demo"
      - run: python -m pytest -n 2 -m "not slow"
        env:
          PYTHONUTF8: "1" # the tests read text without naming its encoding
