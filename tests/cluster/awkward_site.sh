#!/bin/bash
# Stands before SLURM's commands, under each one's name, and makes the test cluster as awkward as a real one.
# $SITE is a folder for its counts. $SITE_FAULTS lists what successive calls do, in a cycle: "ok", "down" (the
# controller is out of reach), "lost" (it times out, and nothing happens) or "landed" (it times out, and is done).
name=$(basename "$0")
real=/usr/bin/$name
printf -- '-----\n  Welcome to the Stampede3 Supercomputer\n2026\n--> Checking 4 limits...OK\n'

echo >>"$SITE/$name.calls"
read -ra faults <<<"${SITE_FAULTS:-ok}"
fault=${faults[($(wc -l <"$SITE/$name.calls") - 1) % ${#faults[@]}]}
refuse() { printf '%s\n' "$@" >&2; exit 1; }
timed_out="$name: error: Socket timed out on send/recv operation"
[[ $fault == down ]] && refuse "$name: error: Unable to contact slurm controller (connect failure)"
[[ $fault == lost ]] && refuse "$timed_out"

if [[ $name == sbatch ]]; then
    script=$(cat)
    if [[ $SLURM_JOB_ID ]]; then
        touch "$SITE/nested"
        refuse "sbatch is not available on compute nodes. Use a login node."
    fi
    grep -q '^#SBATCH --nodes=' <<<"$script" || refuse "Please define the total number of nodes with -N."
    last=$(sed -n 's/^#SBATCH --array=0-//p' <<<"$script")
    job_name=$(printf '%s\n' "$@" | grep -m1 ^--job-name= | cut -d= -f2)
    queued=$(env -u SQUEUE_PARTITION /usr/bin/squeue --all --noheader --array --name="$job_name" | wc -l)
    if ((${last:-0} < 8 && queued + ${last:-0} >= ${SITE_LIMIT:-1000})); then
        refuse "sbatch: error: QOSMaxSubmitJobPerUserLimit" "sbatch: error: Batch job submission failed: Job violates \
accounting/QOS policy (job submit limit, user's size and/or time limits)"
    fi
    answer=$("$real" "$@" <<<"$script") || exit
    echo "$answer" >>"$SITE/submitted"
elif [[ ($name == squeue || $name == sinfo) && " $* " != *" --all "* ]]; then
    answer=$("$real" "$@" --partition=debug) || exit # Root would see the hidden partition, but a user does not.
else
    answer=$("$real" "$@") || exit
fi
[[ $fault == landed ]] && refuse "$timed_out"
printf '%s\nThank you. 12 SUs remain.\n' "$answer"
