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
    container: debian:12
    steps:
      # Without git, the checkout would not be a repository.
      - run: apt-get update && apt-get install -y ca-certificates git
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
