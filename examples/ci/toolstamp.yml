# Gates a project's pull requests. Copy it to .github/workflows/, and set the repository variables
# TOOLSTAMP_GIT and TOOLSTAMP_REV to Toolstamp's git URL and a commit that you have reviewed.
name: Toolstamp
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
jobs:
  toolstamp:
    runs-on: ubuntu-latest
    env:
      TOOLSTAMP_GIT: ${{ vars.TOOLSTAMP_GIT }}
      TOOLSTAMP_REV: ${{ vars.TOOLSTAMP_REV }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: cargo install --locked --git "$TOOLSTAMP_GIT" --rev "$TOOLSTAMP_REV" toolstamp
      - name: Take the trusted keys from the base branch, so that a change cannot vouch for itself
        run: git archive "origin/$GITHUB_BASE_REF" .toolstamp/trust | tar -xC "$RUNNER_TEMP"
      - run: toolstamp verify --trust "$RUNNER_TEMP/.toolstamp/trust"
      - run: toolstamp lint
      # A tool whose pinned code is missing is denied, here as in the gateway. This installs the
      # copies in .toolstamp/servers, with npm or uv. Install any other server here too.
      - run: pipx install uv && toolstamp install
      - run: toolstamp test
      - name: Fail on a widening, unless a reviewer has set the label "widens-tools"
        if: ${{ !contains(github.event.pull_request.labels.*.name, 'widens-tools') }}
        run: toolstamp diff "origin/$GITHUB_BASE_REF"
