# snakemake --profile profiles/slurm. Needs the extra `cluster`.
executor: slurm
jobs: 100
# Each retry doubles a job's memory and run time.
retries: 2
latency-wait: 60
# Set these for your cluster:
# default-resources:
#   slurm_account: my-project
#   slurm_partition: cpu
# Without job accounting (sacct), also:
# slurm-status-command: squeue
