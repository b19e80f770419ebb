name: sandvet
description: Prove that a gVisor sandbox enforces what its profile says, and fail the workflow if it cannot be shown.
branding:
  icon: shield
  color: green

inputs:
  mode:
    description: verify runs the live fixtures on this runner; check runs only the controls and mutations; audit checks the sandboxes that are running on it; merge sums up the reports of many runners.
    default: verify
  profile:
    description: The profile. sandvet.lock is read from beside it.
    default: sandvet.yaml
  paths:
    description: For mode check, files and folders to check in place of the profile's classes, on lines or between spaces. No profile is then needed.
  exclude:
    description: With paths, patterns for files and folders to leave out.
  workload:
    description: With paths, the names of the only workloads to check. For mode audit, the names of more containers that must be sandboxes.
  render:
    description: With paths, true runs helm and kustomize on the charts and overlays that are found.
    default: "false"
  class:
    description: Work on this class alone. The default is every class.
  engine:
    description: Narrows the step to one engine. oci is sandvet's own launcher, docker the daemon on the runner, and kubernetes the nodes of a cluster. By default each class's targets choose, and an audit asks each engine that it finds.
  image:
    description: Verify this image in place of the profile's. No receipt is written.
  full:
    description: true tests slow limits at their real values, as a nightly run should.
    default: "false"
  suite:
    description: A committed suite to run, which must be up to date. By default the profile's own is found, and if it has none, one is generated in a temporary folder.
  report-dir:
    description: Where the reports go. The default is a temporary folder. For mode merge, the folder to read them from.
  cluster:
    description: For mode check, true also proves that a Kubernetes cluster refuses hostile Pods, with dry runs. Setting any of the next three does too.
    default: "false"
  kubeconfig:
    description: The path of that cluster's kubeconfig. The default is as for kubectl.
  kube-context:
    description: The context in the kubeconfig.
  namespace:
    description: The namespace, in place of the class's or the kubeconfig's.
  nodes:
    description: For Pods, a label selector for a sample of the nodes. The status is then at best partial.
  parallel:
    description: For Pods, how many nodes to verify at once. The default is 10.
  signing-key:
    description: A private key in PEM, from secrets. The result is then also written as a signed in-toto statement.
  pool:
    description: The name of this runner's pool, for the merge job to expect.
  expect:
    description: For mode merge, the pools or hosts that must have reported, between commas or spaces, or as a JSON list.
  max-age:
    description: For mode merge, the greatest age of a report.
    default: 36h
  match-profile:
    description: true holds every report, sandbox or workload to the profile and its lock, which must be checked out. Setting class, or another profile, does too. A merge does so by default if the profile is there, and false turns that off.
  public-key:
    description: For mode merge, the path of a public key in PEM. Only reports that were signed with its private half can hold.

outputs:
  status:
    description: admitted or not-admitted; for modes check and audit, passed or failed. waived and partial also let the step pass.
    value: ${{ steps.sandvet.outputs.status }}
  failed:
    description: The IDs of the checks that did not hold, separated by commas; for mode merge, the pools or hosts.
    value: ${{ steps.sandvet.outputs.failed }}
  images:
    description: A JSON object that maps each class to its image, pinned by digest.
    value: ${{ steps.sandvet.outputs.images }}
  lock:
    description: The path of a lock that pins what was checked.
    value: ${{ steps.sandvet.outputs.lock }}
  suite:
    description: The folder of the suite that ran, if one did.
    value: ${{ steps.sandvet.outputs.suite }}
  report:
    description: The path of the JSON report.
    value: ${{ steps.sandvet.outputs.report }}
  sarif:
    description: The path of the SARIF report.
    value: ${{ steps.sandvet.outputs.sarif }}
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.sandvet.outputs.junit }}
  attestation:
    description: The path of the signed statement, if there was a key.
    value: ${{ steps.sandvet.outputs.attestation }}
  cache-key:
    description: A name for what is in sandvet's folder of the tool cache, which changes when there is something new to save.
    value: ${{ steps.sandvet.outputs.cache-key }}

runs:
  using: composite
  steps:
    - id: sandvet
      name: sandvet
      shell: bash
      # Inputs reach the program only as variables. In run: they would be shell source.
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_WORKLOAD: ${{ inputs.workload }}
        INPUT_RENDER: ${{ inputs.render }}
        INPUT_CLASS: ${{ inputs.class }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_FULL: ${{ inputs.full }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
        INPUT_CLUSTER: ${{ inputs.cluster }}
        INPUT_KUBECONFIG: ${{ inputs.kubeconfig }}
        INPUT_KUBE_CONTEXT: ${{ inputs.kube-context }}
        INPUT_NAMESPACE: ${{ inputs.namespace }}
        INPUT_NODES: ${{ inputs.nodes }}
        INPUT_PARALLEL: ${{ inputs.parallel }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        INPUT_POOL: ${{ inputs.pool }}
        INPUT_EXPECT: ${{ inputs.expect }}
        INPUT_MAX_AGE: ${{ inputs.max-age }}
        INPUT_MATCH_PROFILE: ${{ inputs.match-profile }}
        INPUT_PUBLIC_KEY: ${{ inputs.public-key }}
        # A composite's script gets this name only through env. With `uses: ./` it is empty.
        SANDVET_ACTION_REPOSITORY: ${{ github.action_repository || github.repository }}
      run: |
        # The key leaves the environment before any child starts, and reaches sandvet on standard input.
        set +ax
        unset key
        key=${INPUT_SIGNING_KEY-}
        export INPUT_SIGNING_KEY=${key:+-}
        # No failure may leave an earlier run's "admitted" to be uploaded. A merge only reads that folder.
        if [[ -n ${INPUT_REPORT_DIR-} && ${INPUT_MODE-} != *merge* && -z ${INPUT_EXPECT-} ]]; then
          rm -f -- "$INPUT_REPORT_DIR"/{report.json,report.sarif,junit.xml,report.intoto.json} 2>/dev/null || true
        fi
        bin=$(mktemp -d "${RUNNER_TEMP:-/tmp}/sandvet-bin.XXXXXX")
        # Runners that are built on act set a variable of their own, with a name that bash cannot unset.
        env -u INPUT_SIGNING-KEY bash "$GITHUB_ACTION_PATH/internal/command/action/programs.sh" "$bin"
        # With exec, the runner's signals reach the program that has to clean up.
        exec "$bin/sandvet" action <<<"$key"
