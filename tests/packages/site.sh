# shellcheck shell=bash disable=SC2154 # checkout comes from steps.sh
# An ordinary one-machine site, as it stands before slurm-ratio: Debian's Slurm under systemd,
# with accounting and Slurm's own energy plugin on a simulated 400 W meter.

start_meter() {
    mkdir -p /run/meter/sys/{class,devices,fs,kernel}
    echo "cray 1000000000 0" >/run/meter/meter
    echo 400 >/run/meter/watts
    systemd-run --quiet --nice=-10 "$checkout/tools/cluster/meter" /run/meter
    eventually test -s /run/meter/total_uj
    # sysfs takes no new folder, so slurmd gets a /sys of its own.
    install -D -m 644 /dev/stdin /etc/systemd/system/slurmd.service.d/meter.conf <<END
[Service]
BindPaths=/run/meter/sys:/sys /sys/devices /sys/fs /sys/kernel
END
    systemctl daemon-reload
}

# Usage: configure_slurm <LINES; they say how jobs are tracked and measured, and name the node
configure_slurm() {
    ip address add 127.0.0.2/8 dev lo
    echo "127.0.0.1 localhost $HOSTNAME" >/etc/hosts
    cat - /dev/fd/3 3<<END >/etc/slurm/slurm.conf
ClusterName=site
SlurmctldHost=$HOSTNAME
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
ReturnToService=2
AccountingStorageType=accounting_storage/slurmdbd
PartitionName=main Nodes=ALL Default=YES
END
    install -o slurm -m 600 /dev/stdin /etc/slurm/slurmdbd.conf <<END
DbdHost=localhost
SlurmUser=slurm
StorageType=accounting_storage/mysql
StorageUser=slurm
StoragePass=slurm
END
}

start_slurm() {
    systemctl start munge mariadb
    mariadb --execute "create database slurm_acct_db;
        grant all on slurm_acct_db.* to slurm@localhost identified by 'slurm'"
    systemctl start slurmdbd
    # Slurm's commands are slow to start, and would hold up a slurmdbd that is making its tables.
    eventually prints :6819 ss --listening --tcp --numeric
    eventually sacctmgr -i add cluster site
    systemctl start slurmctld slurmd
    eventually prints idle sinfo --noheader --format %t
}

start_site() {
    configure_slurm <<END
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
JobAcctGatherType=jobacct_gather/linux
AcctGatherEnergyType=acct_gather_energy/pm_counters
NodeName=$HOSTNAME Sockets=1 CoresPerSocket=4
END
    echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
    start_meter
    start_slurm
}

# Usage: field NAME JOB
field() {
    sacct --allocations --noheader --parsable2 --format "$1" --jobs "$2"
}
