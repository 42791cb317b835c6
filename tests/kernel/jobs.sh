# shellcheck shell=bash disable=SC2154 # checkout comes from steps.sh
# Jobs, and what clocks that are not the product's say of them. A job pays for no less than its own clock
# saw, and for no more than the time from the site's Prolog to its Epilog, however slow the machine is.

# A node samples each second, from a reading that may be a second old: it may see a change this many seconds late.
lag=3

prepare_jobs() {
    useradd --create-home alice
    cd ~alice || exit
    install "$checkout/tests/cluster/fixtures/live" /usr/local/bin
    install /dev/stdin /usr/local/bin/note-edge <<'END'
#!/bin/bash
echo "$EPOCHREALTIME" >>~alice/edges.$SLURM_JOB_ID
END
}

# Usage: draw WATTS; sets what meter.asl reports
draw() {
    printf %b "\\$(printf 0%o $(($1 / 10)))" | dd of=/dev/port seek=$((0x2ff)) bs=1 status=none
}

clear_the_node() {
    scancel --user alice
    draw "$watts"
}

as_alice() {
    setpriv --reuid alice --regid alice --init-groups --reset-env "$@"
}

# Usage: submit [OPTION]... SCRIPT; prints the job's id
submit() {
    printf '#!/bin/bash\n%s\n' "${*: -1}" | as_alice sbatch --parsable --comment=ra:0.98 "${@:1:$#-1}"
}

# Usage: has_lines FILE COUNT
has_lines() {
    local lines
    [[ -e $1 ]] && mapfile lines <"$1" && ((${#lines[@]} >= $2))
}

# Usage: has_ticked JOB TICKS
has_ticked() {
    has_lines "clock.$1.0" "$2"
}

# Usage: await_record JOB [STATE]; prints it
await_record() {
    # Slurm's answers would be much of the node's CPU time, so it is not asked before the Epilog.
    eventually has_lines "edges.$1" 2
    eventually prints cr= field SystemComment "$1"
    expect "${2:-COMPLETED}" field State "$1"
    echo "job $1: $(field SystemComment "$1")"
}

# Usage: recorded KEY JOB
recorded() {
    field SystemComment "$2" | tr ' ' '\n' | sed -n "s/^$1=//p"
}

# Usage: shown KEY JOB; the first number of that name in the JSON of `sratio show`
shown() {
    as_alice sratio show --json "$2" | awk -v key="\"$1\":" '$1 == key && !seen++ { print $2 + 0 }'
}

# The seconds from a file's first time to its last.
span() {
    awk '/^[0-9]/ { if (!first) first = $1; last = $1 } END { printf "%.2f\n", last - first }' "$1"
}

# Each takes a job, and prints seconds: by its own clock, from Prolog to Epilog, and of its clock's longest gap.
ran() { span "clock.$1.0"; }
held() { span "edges.$1"; }
stood() {
    awk '/^[0-9]/ { if (last && $1 - last > gap) gap = $1 - last; last = $1 } END { printf "%.2f\n", gap }' "clock.$1.0"
}

# Usage: within WHAT VALUE LEAST MOST; the last two are sums for awk
within() {
    [[ $2 =~ ^[0-9.]+$ ]] || fail "$1 is '$2', and no number"
    awk "BEGIN { printf \"  %s: %s, in %.6g to %.6g\n\", \"$1\", $2, $3, $4; exit !($3 <= $2 && $2 <= $4) }" ||
        fail "$1 is not between $3 and $4"
}

# Usage: pays JOB WATTS [SECONDS_SPARED]; for a job that had the node to itself
pays() {
    local least most
    least=$(ran "$1") most=$(held "$1")
    echo "  it ran for $least s${3:+, stood still for $3 s of them}, and held the node for $most s"
    [[ ! ${3-} ]] || least="$least - $3 - $lag" most="$most - $3 + $lag"
    within j "$(recorded j "$1")" "$2 * ($least)" "$2 * ($most)"
    expect 'box=node src=metered' field SystemComment "$1"
}
