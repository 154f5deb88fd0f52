# What Linux cannot show: the suite, the installers and `doctor` on real Windows and macOS.
name: Devices

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The tests run earlier releases from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install --editable '.[server,dev]'
      - if: runner.os == 'Windows'
        run: python -m pytest -ra --numprocesses logical
      - if: runner.os == 'macOS'
        run: sudo env "PATH=$PATH" python -m pytest -ra --numprocesses logical

  installers:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes wixl msitools
      - run: make dev && .venv/bin/python packaging/build.py windows macos
      - uses: actions/upload-artifact@v4
        with:
          name: installers
          path: dist/

  service:
    needs: installers
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v5
        with:
          name: installers
          path: dist/
      - run: python -m pip install --prefer-binary '.[server]'
      - name: Install against a scratch server, upgrade, run doctor and uninstall
        run: bash .github/workflows/try-installer.sh
