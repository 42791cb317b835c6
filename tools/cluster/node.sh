# shellcheck shell=bash disable=SC2154 # dir, here and cgroups come from the launcher
# What sets the nodes of one machine apart: each has its own /sys and its own cgroups.

controllers=(cpuacct memory freezer cpuset devices)

start_meter() {
    local home=$dir/nodes/$1 priority=(chrt --fifo 1)
    [[ -e $home/meter ]] || return 0
    # A counter that stalls on a busy machine would blur the edges of jobs.
    "${priority[@]}" true 2>/dev/null || priority=(nice -n -20)
    setsid --fork "${priority[@]}" "$here/meter" "$home" </dev/null >"$dir/log/meter-$1.log" 2>&1
    wait_until "the meter of $1" test -s "$home/total_uj"
}

on() {
    exec unshare --mount "$here/cluster" enter_node "$@"
}

enter_node() {
    local name=$1 sys=$dir/nodes/$1/sys part
    shift
    [[ ! $cgroups ]] || join_cgroups "$name"
    if [[ -d $sys ]]; then
        for part in devices fs kernel; do
            mount --rbind "/sys/$part" "$sys/$part"
        done
        mount --rbind "$sys" /sys
    fi
    [[ ! -d $dir/nodes/$name/cpus ]] || mount --bind "$dir/nodes/$name/cpus" /sys/devices/system/cpu
    exec ${cgroups:+unshare --cgroup} "$@"
}

# Where this process stands in a controller's tree.
own_cgroup() {
    echo "/sys/fs/cgroup/$1$(awk -F: -v name="$1" '$2 ~ "(^|,)" name "(,|$)" { print $3 }' /proc/self/cgroup)"
}

# Makes a cgroup below the present one look like the root, so that no two nodes or clusters
# share a path.
join_cgroups() {
    local controller parent own file
    [[ -d /sys/fs/cgroup/freezer ]] || die "--cgroups needs a host with cgroup v1"
    for controller in "${controllers[@]}"; do
        parent=$(own_cgroup "$controller")
        own=$parent/$(basename "$dir").$1
        if mkdir "$own" 2>/dev/null && [[ $controller == cpuset ]]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$parent/$file" >"$own/$file"
            done
        fi
        echo $$ >"$own/cgroup.procs"
        mount --bind "$own" "/sys/fs/cgroup/$controller"
    done
}

# Cgroups outlive namespaces. Besides this cluster's, removes what killed launchers have left:
# the kernel refuses for any that is in use.
remove_cgroups() {
    local controller
    [[ -d /sys/fs/cgroup/freezer ]] || return 0
    for controller in "${controllers[@]}"; do
        find "$(own_cgroup "$controller")" -depth -type d \
            \( -path "*/$1.*" -o -path '*/slurm-ratio.*' -mmin +1440 \) -delete 2>/dev/null || true
    done
}
