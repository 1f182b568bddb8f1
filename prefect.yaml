# Deploys the flows to a process work pool whose workers have flrwatch installed:
#
#   FLRWATCH_FILE=/whole/path/to/monitors.yaml prefect deploy --all
#
# The path must be whole, because a worker starts each run in a temporary folder.
name: flrwatch
build: null
push: null
pull: []

definitions:
  common: &common
    tags: [flrwatch]
    work_pool:
      name: flrwatch
      job_variables:
        env:
          FLRWATCH_FILE: "{{ $FLRWATCH_FILE }}"
          DO_NOT_TRACK: "1"
          OPENBLAS_NUM_THREADS: "1"

deployments:
  - <<: *common
    name: flrwatch
    entrypoint: flrwatch.flows.monitor.monitor
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
  - <<: *common
    name: flrwatch-replay
    entrypoint: flrwatch.flows.monitor.replay
  - <<: *common
    name: flrwatch-trial
    entrypoint: flrwatch.flows.monitor.trial
  - <<: *common
    name: flrwatch-find-changes
    entrypoint: flrwatch.flows.monitor.find_changes
  - <<: *common
    name: flrwatch-charts
    entrypoint: flrwatch.flows.forms.charts
  - <<: *common
    name: flrwatch-acknowledge
    entrypoint: flrwatch.flows.forms.acknowledge
  - <<: *common
    name: flrwatch-adopt
    entrypoint: flrwatch.flows.forms.adopt
