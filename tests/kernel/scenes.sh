# shellcheck shell=bash disable=SC2034,SC2154,SC2016 # node reads the variables, jobs.sh has lag, and jobs expand their scripts
# What the emulated node must get right. `live TICKS` is a job that notes the time ten times a second.

scenes=(
    machine main_job changing_draw busy_beside_sleeping
    signal_from_scancel signal_from_sbatch slow_handler stopped_by_owner
    suspended suspended_after_signal suspended_with_many_steps
    dcmi books
)
watts=400 idle_watts=100
# As in bmc.c.
bmc_watts=520

# It is the machine that the other scenes are meant for.
machine() {
    expect cgroup2fs stat --file-system --format %T /sys/fs/cgroup
    expect 'CoresPerSocket=2*ThreadsPerCore=2' scontrol show node
    prints -N systemctl show --property ExecStart slurmd && fail "slurmd is told its name"
    expect "${watts}000000" cat /sys/bus/acpi/drivers/power_meter/ACPI000D:00/power1_average
    expect "$watts W, box=node src=metered*acpi:power-meter-0" sratio sensors
}

main_job() {
    local job joules
    job=$(submit --exclusive --job-name main 'live 50; cat /proc/self/cgroup; srun --ntasks 1 live 100')
    await_record "$job"
    expect '0::/system.slice/*slurmstepd.scope/*/step_batch/user/task_0' cat "slurm-$job.out"
    pays "$job" $watts
    joules=$(recorded j "$job")
    expect 'cr=* ra=0.98 cf=1 a=1 ' field SystemComment "$job"
    within cr "$(recorded cr "$job")" "0.999 * 3600 / $joules / 0.98" "1.001 * 3600 / $joules / 0.98"
    within ConsumedEnergy "$(field ConsumedEnergyRaw "$job")" "$joules - 1" "$joules + 1"
}

changing_draw() {
    local job ran_before held_before
    job=$(submit --exclusive 'live 250')
    eventually has_ticked "$job" 100
    ran_before=$(ran "$job")
    draw $((watts / 2))
    held_before="$EPOCHREALTIME - $(head -n 1 "edges.$job")"
    await_record "$job"
    draw $watts
    within j "$(recorded j "$job")" "$watts / 2 * ($(ran "$job") + $ran_before - $lag)" \
        "$watts / 2 * ($(held "$job") + $held_before + $lag)"
}

# Each holds one of the two cores, and so pays half of the idle level. The rest goes by CPU time.
busy_beside_sleeping() {
    local busy sleeper own node share base=$((idle_watts / 2)) rest=$((watts - idle_watts))
    busy=$(submit --cpus-per-task 2 '
        node() { awk "/^cpu / { print (\$2 + \$3 + \$4 + \$7 + \$8) / 100 }" /proc/stat >>node-cpu; }
        spin() { until [[ -e enough ]]; do :; done; }
        live 0; node; TIMEFORMAT="%U + %S"
        { time { spin & spin; wait; }; } 2>own-cpu
        node; live 0')
    eventually has_ticked "$busy" 1
    sleeper=$(submit --ntasks 1 '
        cgroup=$(</proc/self/cgroup); cat "/sys/fs/cgroup${cgroup#0::}/cpuset.cpus.effective"
        live 0; sleep 30; live 0')
    eventually has_lines "edges.$sleeper" 2
    touch enough
    await_record "$sleeper"
    expect 2-3 cat "slurm-$sleeper.out"
    await_record "$busy"
    expect rule=activity field SystemComment "$busy"

    own="($(<own-cpu))" node=$(span node-cpu)
    share="($own < $node ? $own / $node : 1)"
    echo "  the busy job ran for $(ran "$busy") s, and used $own s of the node's $node s of CPU time"
    within "its j" "$(recorded j "$busy")" "$(ran "$busy") * ($base + 0.9 * $rest * $share)" \
        "$(held "$busy") * ($base + $rest)"
    within "its CPU time" "$(shown cpu_seconds "$busy")" "$own" "$own + 2 * ($(held "$busy") - $(ran "$busy"))"
    # Starting and ending it is work too.
    echo "  the sleeping job ran for $(ran "$sleeper") s, and held its core for $(held "$sleeper") s"
    within "its j" "$(recorded j "$sleeper")" "$(ran "$sleeper") * $base" \
        "$(held "$sleeper") * $base + ($(held "$sleeper") - 0.98 * $(ran "$sleeper")) * $rest / 2"
}

signal_from_scancel() {
    local job
    job=$(submit --exclusive 'live 20; scancel -s USR1 $SLURM_JOB_ID; live 90; srun --ntasks 1 live 90')
    await_record "$job"
    pays "$job" $watts
    within "the later step's energy" "$(sacct --noheader --parsable2 --format ConsumedEnergyRaw --jobs "$job.0")" \
        "9 * $watts" "($(held "$job") - 11) * $watts"
}

# Slurm sends it 30 to 60 s after the start. It ends the first step, or else the job fails.
signal_from_sbatch() {
    local job
    job=$(submit --exclusive --time 10 --signal USR1@540 'live 0; ! srun --ntasks 1 sleep 300 && live 200')
    await_record "$job"
    pays "$job" $watts
}

slow_handler() {
    local job
    job=$(submit --exclusive 'exec live 9000 200')
    eventually has_ticked "$job" 30
    as_alice scancel "$job"
    await_record "$job" CANCELLED
    pays "$job" $watts
}

# Usage: stand_still JOB COMMAND...; runs the command once the job's clock has stood still for 30 s
stand_still() {
    eventually is_30_s_old "clock.$1.0"
    "${@:2}"
    await_record "$1"
    within "the gap in its clock" "$(stood "$1")" 29 "$(ran "$1")"
}

is_30_s_old() {
    ((EPOCHSECONDS - $(stat --format %Y "$1") > 30))
}

stopped_by_owner() {
    local job
    job=$(submit --exclusive 'srun --ntasks 1 live 200')
    eventually has_ticked "$job" 30
    as_alice scancel -s STOP "$job"
    stand_still "$job" as_alice scancel -s CONT "$job"
    pays "$job" $watts
}

# Usage: suspend_midway SCRIPT
suspend_midway() {
    local job
    job=$(submit --exclusive "$1")
    eventually has_ticked "$job" 100
    scontrol suspend "$job"
    stand_still "$job" scontrol resume "$job"
    pays "$job" $watts "$(stood "$job")"
    # Slurm's times are whole seconds, and it counts from its notice, 2 s before the stop.
    within "run time" "$(shown seconds "$job")" "$(ran "$job") - $(stood "$job") - 2 - $lag" \
        "$(held "$job") - $(stood "$job") + $lag"
}

suspended() {
    suspend_midway 'exec live 270'
}

suspended_after_signal() {
    suspend_midway 'trap : TSTP; live 20; scancel -s USR1 $SLURM_JOB_ID; live 250'
}

# Each slurmstepd stays awake in the job's cgroup, and sstat gives them work.
suspended_with_many_steps() {
    local asker
    while :; do sstat --allsteps --jobs "$(squeue --noheader --format %i)" || true; done &>/dev/null &
    asker=$!
    suspend_midway '
        for step in {1..6}; do srun --overlap --ntasks 1 sh -c "touch step$step; exec sleep 900" & done
        until [[ $(echo step?) == step1*step2*step3*step4*step5*step6 ]]; do sleep 1; done
        exec live 270'
    kill $asker
}

# The node finds a BMC that appears while slurmd runs, and prefers it to the ACPI meter.
dcmi() {
    local job
    modprobe --all ipmi_si ipmi_devintf
    eventually test -e /dev/ipmi0
    expect "Instantaneous power reading: *$bmc_watts Watts*is: *activated" ipmitool dcmi power reading
    expect "$bmc_watts W, box=node src=metered*ipmi:dcmi" sratio sensors
    eventually prints "CurrentWatts=$bmc_watts" scontrol show node
    job=$(submit --exclusive 'live 200')
    await_record "$job"
    pays "$job" $bmc_watts
    expect ipmi:dcmi sratio show "$job"
}

books() {
    sratio ledger
    expect '% *yes *node' sratio ledger
    sratio doctor
}
