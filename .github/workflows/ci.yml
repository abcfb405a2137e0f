# Only the Linux steps have been run so far.
name: CI

on: [push, pull_request]

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - name: Install QGIS and the CPU build of torch
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update && sudo apt-get install -y --no-install-recommends qgis python3-qgis
          pip install -c constraints.txt torch --index-url https://download.pytorch.org/whl/cpu
      - run: pip install -c constraints.txt -e '.[all,dev]'
      - run: pytest -n auto
      - name: Check the code, the manual and the wheel
        if: runner.os == 'Linux'
        run: ruff check . && ruff format --check . && mypy && lint-imports && sphinx-build -q -W -c docs . site && bash .ci/check-wheel
