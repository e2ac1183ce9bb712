#!/usr/bin/env bash
# One participant for each task, all into one data set:  sbatch --array=0-23 slurm_array.sh BIDS_DIR OUTPUT_DIR
#SBATCH --cpus-per-task=4 --mem=4G --time=1:00:00 --requeue
set -euo pipefail

participants=("$1"/sub-*/)
coil2coil-bids "$1" "$2" participant --participant_label "$(basename "${participants[$SLURM_ARRAY_TASK_ID]}")" --complete
