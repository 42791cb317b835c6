# shellcheck shell=bash disable=SC2154 # the options are variables of `run`
# Lays out a cluster's folder. Nothing here starts a process or leaves that folder.

slurm_uid=64030

configure() {
    local node
    mkdir -p "$dir"/{bin,etc,lib,libexec,log,nodes,run,slurmctld,state,work}
    chmod 755 "$dir"
    chmod 1777 "$dir"/{log,run,work}
    chown "$slurm_uid:$slurm_uid" "$dir"/{slurmctld,state}
    copy_programs
    write_identities
    for node in "${nodes[@]}"; do
        # shellcheck disable=SC2086 # a name, then one word for each setting
        configure_node $node
    done >"$dir/etc/nodes.conf"
    write_slurm_conf
    write_other_conf
    provide environment <<END
export PATH=$dir/bin:$PATH SLURM_CONF=$dir/etc/slurm.conf LANG=C.UTF-8
backup=$backup cgroups=$cgroups configless=$configless
END
}

# Writes standard input to a file in etc, unless the caller has put its own there.
provide() {
    [[ -e $dir/etc/$1 ]] || cat >"$dir/etc/$1"
}

# Copies, because the checkout may lie where the cluster's users cannot read.
copy_programs() {
    install -m 755 "$here"/* "$dir/libexec"
    ln -s ../libexec/cluster "$dir/bin/cluster"
    [[ $build ]] || return 0
    install -m 755 "$build/sratio" "$dir/bin"
    install -m 644 "${library:-$build/libslurm_ratio.so}" "$dir/lib/libslurm_ratio.so"
    ln -s libslurm_ratio.so "$dir/lib/job_submit_ratio.so"
    ln -s libslurm_ratio.so "$dir/lib/acct_gather_energy_ratio.so"
}

write_identities() {
    local entry name id
    for entry in root:0 slurm:$slurm_uid alice:2001 bob:2002 nobody:65534; do
        name=${entry%:*} id=${entry#*:}
        echo "$name:*:$id:$id::$dir/work:/bin/bash" >>"$dir/etc/passwd"
        echo "$name:x:$id:" >>"$dir/etc/group"
    done
    printf '%s\n' '127.0.0.1 localhost ctl' '127.0.0.2 spare' >"$dir/etc/hosts"
    (umask 077 && head -c 128 /dev/urandom >"$dir/etc/munge.key")
}

node_port=17000

# Lays out one node and prints its line for slurm.conf.
configure_node() {
    local name=$1 word gpu gres=''
    local -A node=([cores]=4 [threads]=1 [memory]=4000 [gpus]=0 [shards]=0 [meter]=none
        [mhz]=0 [watts]=100 [start-uj]=1000000000 [range-uj]=262143328850)
    for word in "${@:2}"; do
        [[ -v node[${word%%=*}] ]] || die "node $name: unknown setting '$word'"
        node[${word%%=*}]=${word#*=}
    done
    [[ ${node[meter]} =~ ^(cray|rapl|host|none)$ ]] || die "node $name: unknown meter '${node[meter]}'"

    local home=$dir/nodes/$name
    mkdir -p "$home"/{dev,spool}
    [[ ${node[meter]} == host ]] || mkdir -p "$home"/sys/{class,devices,fs,kernel}
    if [[ ${node[meter]} =~ cray|rapl ]]; then
        echo "${node[meter]} ${node[start-uj]} ${node[range-uj]}" >"$home/meter"
        echo "${node[watts]}" >"$home/watts"
    fi
    ((node[mhz] == 0)) || simulate_cpus "$home/cpus" "${node[cores]}" "${node[mhz]}000"
    for ((gpu = 0; gpu < node[gpus]; gpu++)); do
        # Slurm only looks at the device numbers, which are NVIDIA's.
        mknod -m 0 "$home/dev/nvidia$gpu" c 195 "$gpu"
        echo "NodeName=$name Name=gpu File=$home/dev/nvidia$gpu" >>"$dir/etc/gpus.conf"
        gres=" Gres=gpu:${node[gpus]}"
    done
    ((node[shards] == 0)) || gres+=",shard:${node[shards]}"
    echo "NodeName=$name NodeHostname=ctl Port=$((++node_port)) Sockets=1" \
        "CoresPerSocket=${node[cores]} ThreadsPerCore=${node[threads]} RealMemory=${node[memory]}$gres"
}

# Usage: simulate_cpus FOLDER CORES KILOHERTZ; plain files in place of /sys/devices/system/cpu, one thread a core.
simulate_cpus() {
    local cpu file
    for ((cpu = 0; cpu < $2; cpu++)); do
        mkdir -p "$1/cpu$cpu"/{cpufreq,topology}
        for file in cpufreq/related_cpus topology/{core_id,thread_siblings_list}; do
            echo "$cpu" >"$1/cpu$cpu/$file"
        done
        echo 0 >"$1/cpu$cpu/topology/physical_package_id"
        printf '%x\n' $((1 << cpu)) >"$1/cpu$cpu/topology/thread_siblings"
        printf '%x\n' $(((1 << $2) - 1)) >"$1/cpu$cpu/topology/core_siblings"
        echo "$3" | tee "$1/cpu$cpu/cpufreq/cpuinfo_max_freq" >"$1/cpu$cpu/cpufreq/scaling_max_freq"
    done
    echo "0-$(($2 - 1))" | tee "$1"/{online,possible} >"$1/present"
}

write_slurm_conf() {
    local conf=$dir/etc/slurm.conf setting
    {
        cat <<END
ClusterName=trial
SlurmctldHost=ctl
SlurmUser=slurm
PluginDir=$dir/lib:$("$here/../slurm-info" plugin-dir)
StateSaveLocation=$dir/slurmctld
SlurmdSpoolDir=$dir/nodes/%n/spool
SlurmctldPidFile=$dir/run/slurmctld.own-pid
SlurmdPidFile=$dir/run/%n.own-pid
SlurmdLogFile=$dir/log/%n.log
SlurmdParameters=config_overrides
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=ctl
ProctrackType=proctrack/cgroup
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
ReturnToService=2
MessageTimeout=30
KillWait=2
END
        grep '^[A-Z]' "$here/../../slurm-conf/slurm.conf"
    } >"$conf"
    [[ $cgroups ]] || settings=(ProctrackType=proctrack/linuxproc
        JobAcctGatherType=jobacct_gather/linux "${settings[@]}")
    [[ ! $configless ]] || settings=(SlurmctldParameters=enable_configless "${settings[@]}")
    if [[ -e $dir/etc/gpus.conf ]]; then
        settings=('GresTypes=gpu,shard' AccountingStorageTRES=gres/gpu "${settings[@]}")
        provide gres.conf <"$dir/etc/gpus.conf"
    fi
    for setting in "${settings[@]}"; do
        sed -i "/^${setting%%=*}=/Id" "$conf"
        [[ $setting == *= ]] || echo "$setting" >>"$conf"
    done
    cat "$dir/etc/nodes.conf" >>"$conf"
    # Both controllers have one port, so each keeps to its own address.
    [[ ! $backup ]] || printf '%s\n' SlurmctldHost=spare CommunicationParameters=NoCtldInAddrAny >>"$conf"
    printf 'PartitionName=%s\n' "${partitions[@]}" >>"$conf"
    rm -f "$dir"/etc/{nodes,gpus}.conf
}

write_other_conf() {
    provide slurmdbd.conf <<END
DbdHost=ctl
SlurmUser=slurm
PidFile=$dir/run/slurmdbd.own-pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=slurm
PurgeTXNAfter=12months
END
    chown "$slurm_uid" "$dir/etc/slurmdbd.conf"
    chmod 600 "$dir/etc/slurmdbd.conf"

    # Left to detect cgroup v2, slurmd would ask the host's systemd for a scope. Older releases
    # cannot disable the plugin, but their v1 touches nothing until a job needs it.
    local plugin=cgroup/v1 release
    release=$("$here/../slurm-info" release)
    [[ $cgroups || ${release/./} -lt 2411 ]] || plugin=disabled
    provide cgroup.conf <<<"CgroupPlugin=$plugin"

    if [[ $plugstack ]]; then
        provide plugstack.conf < <(sed "${build:+s|/usr/lib/slurm-ratio|$dir/lib|}" \
            "$here/../../slurm-conf/plugstack.conf")
    fi
}
