#!/usr/bin/env bash
# Builds, and runs every test that this machine can.
#
# With --hosts it runs those that build or install a large outside project instead: each
# test/Hosts/NAME/run.sh, or only the ones whose names follow.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh --tests
export PATH=$PWD/build/bin:$PWD/build/venv/bin:$PATH
# Each process that imports PyTorch would otherwise compile it again, for 10 s.
unset PYTHONDONTWRITEBYTECODE

# No test may meet the user's cache or tuning.
export QGEMM_CACHE_DIR=/dev/null QGEMM_TUNING_FILE=

if [[ ${1-} == --hosts ]]; then
  shift
  hosts=("${@/#/test/Hosts/}")
  (($#)) || hosts=(test/Hosts/*/)
  status=0
  for host in "${hosts[@]}"; do
    "$host/run.sh" || status=1
  done
  exit $status
fi

reports=build/test/reports
rm -rf $reports
mkdir -p $reports

status=0
/usr/lib/llvm-22/bin/lit -sv --xunit-xml-output=$reports/lit.xml build/test || status=1
build/test/Unit/QGemmUnitTests --gtest_brief=1 --gtest_output=xml:$reports/unit.xml || status=1
python -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile \
  --junitxml=$reports/python.xml test/Python || status=1
python tools/count_tests.py $reports/{lit,unit,python}.xml || status=1
exit $status
