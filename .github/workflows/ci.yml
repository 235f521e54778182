name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # Debian has the versions of clang that the checks name.
    container: debian:12
    steps:
      - name: Install git, so that the checkout is a repository
        run: apt-get update -qq && apt-get install -y -qq --no-install-recommends bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - name: Install micromamba, for the wheel
        uses: mamba-org/setup-micromamba@v2
      - name: Check everything
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          bash .ci/run
