#!/usr/bin/env bash
# Trains under a real one-node SLURM: two tasks under salloc, then a batch job that is requeued and resumes.
# Needs root, `coil2coil` on the path, and Debian's slurm-wlm, munge and iproute2. It has a loopback network of its own.
set -euo pipefail
[ "${1:-}" = inside ] || exec timeout -s KILL 400 unshare --net --pid --uts --kill-child --mount-proc "$0" inside
ip link set lo up
ip address add 127.0.0.2/8 dev lo # names resolve only where there is an address besides 127.0.0.1
hostname localhost
cd "$(mktemp -d)"
trap 'rm -rf "$PWD"' EXIT
chmod 755 .
export SLURM_CONF=$PWD/slurm.conf GLOO_SOCKET_IFNAME=lo
mungekey --create --keyfile=key
munged --force --key-file=key --socket="$PWD/munge" --pid-file=munge.pid --log-file=munge.log --seed-file=seed
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$PWD/munge,cred_expire=5
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/ctld.pid
SlurmdPidFile=$PWD/d.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=localhost CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
slurmctld
slurmd
timeout 20 sh -c 'until sinfo -h | grep -q idle; do sleep 1; done'

python -c "import nibabel, numpy
from coil2coil.evaluation.phantom import head_phantom
nibabel.save(nibabel.Nifti1Image(head_phantom(6, 96).T, numpy.eye(4)), 'head.nii')"
coil2coil simulate head.nii -o raw --coils 4:8
salloc -n 2 -J bash srun -n 2 coil2coil train raw -o first.onnx --epochs 1
coil2coil inspect first.onnx | grep "steps of 16"

job=$(sbatch --parsable -n 2 --requeue --open-mode=append -o log --wrap "srun coil2coil train raw -o second.onnx --minutes 0.7")
until [ -e second.checkpoint ]; do sleep 1; done
scontrol requeue "$job"
until squeue -h -t PENDING | grep -q .; do sleep 1; done
while squeue -h -t RUNNING,COMPLETING | grep -q .; do sleep 1; done
[ ! -e second.onnx ] && ! pgrep -f "coil2coil train"
# Another seed is refused, so the checkpoint is read.
if srun -n 2 coil2coil train raw -o second.onnx --seed 1; then exit 1; fi
while squeue -h | grep -q .; do sleep 1; done
cat log
scontrol show job "$job" | grep -E "JobState=COMPLETED"
scontrol show job "$job" | grep -o "Restarts=1"
coil2coil inspect second.onnx | grep "steps of 16"
[ ! -e second.checkpoint ] && echo passed
