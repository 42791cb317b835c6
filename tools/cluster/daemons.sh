# shellcheck shell=bash disable=SC2154 # dir, here and configless come from the launcher
# Starts and stops the daemons of a running cluster, each by its pid.

# The database lives in memory. The redo log is still written at each commit, so that it
# survives a SIGKILL of the server.
database_options=(--no-defaults --datadir=/var/lib/mysql --tmpdir=/var/lib/mysql
    --innodb-buffer-pool-size=64M --innodb-log-file-size=16M --innodb-use-native-aio=0
    --innodb-doublewrite=0 --innodb-lock-wait-timeout=900 --loose-innodb-snapshot-isolation=0)

wait_until() {
    local what=$1 deadline=$((SECONDS + 120))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || die "gave up waiting for $what; the logs are in $dir/log"
        sleep 0.05
    done
}

create_database() {
    install -d -o nobody /var/lib/mysql
    mariadb-install-db "${database_options[@]}" --user=nobody --skip-test-db --skip-name-resolve \
        >"$dir/log/mariadb.log" 2>&1 || die "cannot create the database: $(<"$dir/log/mariadb.log")"
    # slurmdbd could create its schema, but MariaDB 11.8's client library breaks a handle whose
    # first connection failed.
    install -d -o nobody /var/lib/mysql/slurm_acct_db
}

create_accounts() {
    {
        sacctmgr -i add cluster trial
        sacctmgr -i add account physics,chemistry
        sacctmgr -i add user alice account=physics
        sacctmgr -i add user bob account=chemistry
    } >"$dir/log/sacctmgr.log" 2>&1 || die "cannot create the accounts: $(<"$dir/log/sacctmgr.log")"
    rm "$dir/log/sacctmgr.log"
}

# Replaces this shell with a daemon, in the foreground.
become() {
    local wrapper=() naming=(-N "$1")
    # shellcheck source=/dev/null
    [[ ! -e $dir/etc/$1.env ]] || source "$dir/etc/$1.env"
    case $1 in
        munged)
            exec munged --foreground --force --key-file "$dir/etc/munge.key" \
                --pid-file /run/munge/pid --seed-file /run/munge/seed
            ;;
        mariadb)
            exec mariadbd "${database_options[@]}" --user=nobody --skip-grant-tables \
                --bind-address=127.0.0.1 --socket=/var/lib/mysql/socket
            ;;
        slurmdbd) as slurm "${wrapper[@]}" slurmdbd -D ;;
        # Without -i, 26.05 refuses to start after a kill that came before its first saved state.
        slurmctld) as slurm "${wrapper[@]}" slurmctld -D -i ;;
        backup) exec unshare --uts --mount "$here/cluster" enter_spare "${wrapper[@]}" slurmctld -D -i ;;
        service) as slurm "${wrapper[@]}" sratio serve ;;
        *)
            [[ -d $dir/nodes/$1 ]] || die "no daemon or node is called '$1'"
            # slurmd shares a log file with its steps, and would repeat each line on stderr.
            exec >>"$dir/log/$1.stderr" 2>&1
            on "$1" env ${configless:+-u SLURM_CONF} "${wrapper[@]}" \
                "$(command -v slurmd)" -D "${naming[@]}" ${configless:+--conf-server ctl}
            ;;
    esac
}

# The backup controller's host, which shares only Slurm's saved state with the primary's.
enter_spare() {
    echo spare >/proc/sys/kernel/hostname
    mount -t tmpfs -o mode=755 tmpfs /var/lib
    mount -t tmpfs -o mode=755 tmpfs "$dir/state"
    # A slurmctld ends the one whose pid file it finds.
    install -o slurm -m 644 /dev/null /var/lib/pid
    [[ -e $dir/run/slurmctld.own-pid ]] || install -o slurm -m 644 /dev/null "$dir/run/slurmctld.own-pid"
    mount --bind /var/lib/pid "$dir/run/slurmctld.own-pid"
    as slurm "$@"
}

is_running() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null && [[ ${stat##*) } != Z* ]]
}

has_ended() {
    ! is_running "$1"
}

is_listening() {
    local name=$1 pid kind=--tcp
    read -r pid <"$dir/run/$name.pid"
    is_running "$pid" || die "$name ended as it started:"$'\n'"$(tail -n 20 "$dir/log/$name".*)"
    [[ $name != munged ]] || kind=--unix
    [[ $(ss --listening --numeric --processes "$kind") == *"pid=$pid,"* ]]
}

nodes_are_idle() {
    [[ $(sinfo --all --noheader --Node --format %t | sort -u) == idle ]]
}

start() {
    local name
    for name; do
        [[ ! -e $dir/run/$name.pid ]] || has_ended "$(<"$dir/run/$name.pid")" || die "$name is running"
        # Job control gives it a process group of its own, out of reach of the terminal's Ctrl-C.
        (
            set -m
            become "$name" </dev/null >>"$dir/log/$name.log" 2>&1 &
            echo $! >"$dir/run/$name.pid"
        )
    done
    for name; do
        wait_until "$name to listen" is_listening "$name"
    done
}

stop() {
    local pid
    read -r pid <"$dir/run/$1.pid"
    kill -s "${2-TERM}" "$pid"
    wait_until "$1 to end" has_ended "$pid"
}
