#!/usr/bin/env bash
# One campaign for each task of a Slurm job array (docs/cluster.md):
#
#   sbatch [SLURM OPTIONS] scripts/campaign.sbatch RESULTS [--start-db FILE] [FUZZ OPTIONS]
#   unfuse merge RESULTS/*.db
#
# Options of sbatch override these:
#SBATCH --job-name=unfuse
#SBATCH --array=0-3
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --time=08:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --output=unfuse-%A-%a.log
#SBATCH --open-mode=append
set -euo pipefail

MAX_JOBS=256
STOP_SIGNALS=(USR1 TERM INT HUP)

say() { echo "campaign.sbatch: $*" >&2; }

fail() {
    say "$@"
    exit 2
}

# The limit keeps the shell's signed arithmetic from wrapping.
is_number() { [[ $1 =~ ^(0|[1-9][0-9]{0,17})$ ]]; }

parse_arguments() {
    [[ ${1:-} == [^-]* ]] ||
        fail "usage: sbatch campaign.sbatch RESULTS [--start-db FILE] [options of unfuse fuzz]"
    results=$1
    shift
    while (($#)); do
        case $1 in
        --start-db=* | --seed=*)
            set -- "${1%%=*}" "${1#*=}" "${@:2}"
            continue
            ;;
        --start-db)
            [[ -n ${2:-} ]] || fail "--start-db takes a database"
            start_db=$2
            shift
            ;;
        --seed)
            is_number "${2:-}" || fail "--seed takes a whole number of at most 18 digits"
            first_seed=$2
            shift
            ;;
        --db | --db=*) fail "each task has its own database; use --start-db to go on from one" ;;
        *) fuzz_options+=("$1") ;;
        esac
        shift
    done
}

# sbatch runs a copy of this file, so its own path says nothing of where unfuse is.
find_unfuse() {
    if [[ -z ${UNFUSE:-} && -x build/unfuse ]]; then
        unfuse=build/unfuse
    else
        unfuse=$(type -P -- "${UNFUSE:-unfuse}") ||
            fail "cannot run ${UNFUSE:-unfuse}; set UNFUSE to a path that every node can see"
    fi
}

# publish FILE NAME: the name appears only once the whole file is on disk.
publish() {
    local partial=$results/.$2.partial
    cp -- "$1" "$partial" && sync -- "$partial" && mv -f -- "$partial" "$results/$2" && return 0
    rm -f -- "$partial"
    return 1
}

# Against the loss of the node. The live file may be in mid-write, so it is read through SQLite.
publish_snapshot() {
    [[ -s $database ]] || return 0
    if ! "$unfuse" merge --db "$scratch/snapshot.db" "$database" >/dev/null ||
        ! publish "$scratch/snapshot.db" "$name.db"; then
        say "warning: could not save a snapshot in $results"
    fi
    rm -f -- "$scratch"/snapshot.db*
}

publish_final() {
    # A cancellation that follows the warning must not end the copy.
    trap '' "${STOP_SIGNALS[@]}"
    if [[ -s $database ]]; then
        # Opening it rolls back what a killed campaign left half written.
        if ! "$unfuse" list --db "$database" >/dev/null || ! publish "$database" "$name.db"; then
            fail "could not save the database in $results; it is kept at $HOSTNAME:$database"
        fi
        say "saved $results/$name.db; when all tasks have ended: unfuse merge ${results@Q}/*.db"
    fi
    rm -rf -- "$scratch"
}

# The shell stays, because the database must be copied afterwards, so it passes Slurm's warning on.
run_campaign() {
    local cpus=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-1}} due=$((SECONDS + save_seconds))
    # A requeued task must not repeat its own search.
    local seed=$((first_seed + task + ${SLURM_RESTART_COUNT:-0} * 10 ** 15))
    # A snapshot locks the database, and the campaign's last write is to wait for that.
    UNFUSE_DB_WAIT=${UNFUSE_DB_WAIT:-600} "$unfuse" fuzz \
        --jobs "$((cpus < MAX_JOBS ? cpus : MAX_JOBS))" "${fuzz_options[@]}" \
        --seed "$seed" --db "$database" &
    local campaign=$! status=0
    while [[ -z $stopping ]] && kill -0 "$campaign" 2>/dev/null; do
        if ((SECONDS >= due)); then
            publish_snapshot
            due=$((SECONDS + save_seconds))
        fi
        sleep 0.5 || true
    done
    trap '' "${STOP_SIGNALS[@]}"
    [[ -z $stopping ]] || kill -TERM "$campaign" 2>/dev/null || true
    wait "$campaign" || status=$?
    # A campaign that has not begun yet, or has just ended, dies of the signal.
    [[ -n $stopping && $status == 143 ]] || return "$status"
}

stopping=
trap 'stopping=yes' "${STOP_SIGNALS[@]}"

job=${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:-}}
task=${SLURM_ARRAY_TASK_ID:-0}
# Slurm's task numbers have at most seven digits.
first_seed=$((${job:-0} * 10 ** 7))
start_db=
fuzz_options=()
save_seconds=${UNFUSE_SAVE_SECONDS:-600}
parse_arguments "$@"
[[ -n $job ]] || fail "this is not a Slurm job; submit it with sbatch"
is_number "$save_seconds" || fail "UNFUSE_SAVE_SECONDS takes a whole number"
find_unfuse
if ! mkdir -p -- "$results" || [[ ! -w $results ]]; then
    fail "cannot write to $results; give a folder that every node can write to"
fi

scratch=$(mktemp -d --tmpdir "unfuse-$job-$task-XXXXXX") ||
    fail "cannot make a folder on this node; set TMPDIR to a local disk"
# With its random part, so that a requeued task or a reused job number overwrites nothing.
name=${scratch##*/}
database=$scratch/unfuse.db
if [[ -n $start_db ]] && ! "$unfuse" merge --db "$database" -- "$start_db" >/dev/null; then
    rm -rf -- "$scratch"
    fail "cannot start from $start_db"
fi
trap publish_final EXIT
run_campaign
