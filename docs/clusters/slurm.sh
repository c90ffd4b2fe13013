#!/usr/bin/env bash
# sbatch [OPTIONS] slurm.sh STUDY --out DIR [ANY OTHER OPTIONS OF `delaysweep run`]
# Submit it with delaysweep's environment active. Every node must see that, and DIR the first.
#SBATCH --job-name=delaysweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -euo pipefail

# The token reaches the nodes in their environment, and is in no file or command line.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# Each job has its own port and folder, so that jobs can share a node.
export RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID-${SLURM_RESTART_COUNT:-0}
port=$((20000 + SLURM_JOB_ID % 10000))
head=$(getent ahostsv4 "$SLURMD_NODENAME" | awk 'NR == 1 {print $1}')
node=(--block --num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0 --max-worker-port=0)
node+=(--dashboard-agent-listen-port=0)
step=(srun --overlap --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
step+=(--no-kill --kill-on-bad-exit=0 --wait=0)

# With this file in its home, Ray's head does not query cloud metadata addresses.
mkdir -m 700 "$RAY_TMPDIR"
echo '{}' >"$RAY_TMPDIR/ray_bootstrap_config.yaml"
"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$SLURMD_NODENAME" env HOME="$RAY_TMPDIR" \
  XDG_CACHE_HOME="${XDG_CACHE_HOME:-$HOME/.cache}" ray start --head --node-ip-address="$head" \
  --port="$port" --include-dashboard=false "${node[@]}" >/dev/null &
rays=($!)
# Only these steps are ended. `ray stop` would end every Ray on the node.
trap 'kill "${rays[@]}" 2>/dev/null || true; rm -rf "$RAY_TMPDIR"' EXIT

until [ -s "$RAY_TMPDIR/ray/ray_current_cluster" ]; do
  kill -0 "${rays[0]}"
  sleep 1
done
if ((others = SLURM_JOB_NUM_NODES - 1)); then
  "${step[@]}" --nodes="$others" --ntasks="$others" --exclude="$SLURMD_NODENAME" \
    ray start --address="$head:$port" "${node[@]}" >/dev/null &
  rays+=($!)
fi

delaysweep run "$@" --address "$head:$port" --wait 120 &
driver=$!
trap 'kill -TERM "$driver"' TERM
# A signal ends the first wait early.
status=0
wait "$driver" || status=$?
if ((status > 128)); then
  status=0
  wait "$driver" || status=$?
fi
if ((status == 75)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
