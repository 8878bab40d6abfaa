# Builds a manifest's matrix in shards, publishes it, and commits the lock file.
# Copy it to .github/workflows/, and set the variables SN_BUILD_REPOSITORY and SN_BUILD_REF to where
# sn-build's source is. The remote is the manifest's first; this gives it an AWS role. No GPU is needed.
name: sn-build

on:
  push:
    branches: [main]
    paths-ignore: [sn-build.lock]

concurrency: sn-build

permissions:
  contents: read
  id-token: write

jobs:
  publish:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.SN_BUILD_REPOSITORY }}
          ref: ${{ vars.SN_BUILD_REF }}
          path: .sn-build
      - run: .sn-build/bootstrap build
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: .sn-build/build/sn-build publish --keep-going --shard "$SHARD"
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}

  lock:
    needs: publish
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.SN_BUILD_REPOSITORY }}
          ref: ${{ vars.SN_BUILD_REF }}
          path: .sn-build
      - run: .sn-build/bootstrap build
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - run: .sn-build/build/sn-build lock
      - run: |
          git add sn-build.lock
          git diff --cached --quiet && exit
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Lock the published artifacts'
          git push
