# snakemake --profile profiles/generic, for any scheduler that takes a script. Needs the extra
# `cluster`. The three commands are for PBS Pro; write your scheduler's in their place.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  qsub -V -j oe -o results/logs/
  -l select=1:ncpus={threads}:mem={resources.mem_mb}mb:ngpus={resources.gpu}
  -l walltime=$(({resources.runtime} * 60))
# A job that the scheduler kills cannot say so, and the scheduler must be asked. Given a job's id,
# this prints running, success or failed. If PBS has forgotten the job, its outputs decide.
cluster-generic-status-cmd: |-
  job_status() {
    if ! command -v qstat >/dev/null; then
      echo "There is no qstat: set cluster-generic-status-cmd for your scheduler." >&2
      echo failed; return
    fi
    case $(qstat -xf "$1" 2>&1 || qstat -f "$1" 2>&1) in
      *"job_state = F"*"Exit_status = 0"*) echo success ;;
      *"job_state = F"*) echo failed ;;
      *"Unknown Job Id"*) echo success ;;
      *) echo running ;;
    esac
  }
  job_status
cluster-generic-cancel-cmd: qdel
default-resources:
  gpu: 0
jobs: 100
# Each retry doubles a job's memory and run time.
retries: 2
latency-wait: 60
