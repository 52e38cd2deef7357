#!/bin/sh
# Runs in the test kit on a real board. It writes only there: the venv, and the folder `results`.
set -eu

sh install.sh venv
venv/bin/python -m pip install --quiet --no-index --find-links tools pytest hypothesis

status=0
venv/bin/chiedge doctor >results/doctor.txt || true  # a missing camera permission fails no test
venv/bin/python -m pytest -q --junitxml=results/tests.xml || status=$?
venv/bin/chiedge profile model.chiedge --json >results/profile.json || status=$?
exit $status
