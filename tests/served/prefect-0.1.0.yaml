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
    name: flrwatch
    tags: [flrwatch]
    parameters:
      file: "{{ $FLRWATCH_FILE }}"
    work_pool:
      name: flrwatch
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          OPENBLAS_NUM_THREADS: "1"

deployments:
  - <<: *common
    entrypoint: flrwatch.flows.monitor.monitor
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
  - <<: *common
    entrypoint: flrwatch.flows.monitor.replay
  - <<: *common
    entrypoint: flrwatch.flows.monitor.trial
  - <<: *common
    entrypoint: flrwatch.flows.monitor.find_changes
