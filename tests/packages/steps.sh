# shellcheck shell=bash
# What the scenarios share: an admin who is not root, and who does what a page says.

checkout=$(realpath "$(dirname "$0")/../..")

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

eventually() {
    local deadline=$((SECONDS + ${patience:-120}))
    until "$@"; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep "${pause:-0.3}"
    done
}

# Usage: prints PATTERN COMMAND...
prints() {
    # shellcheck disable=SC2053 # a pattern on purpose
    [[ $("${@:2}" 2>&1) == *$1* ]]
}

expect() {
    prints "$@" || fail "'${*:2}' does not print '$1' but: $("${@:2}" 2>&1)"
}

add_admin() {
    useradd --create-home --shell /bin/bash admin
    echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
}

# Runs shell lines in the admin's copy of the project.
as_admin() {
    runuser --user admin -- bash --login -e -o pipefail -c "cd ~/slurm-ratio; $1" </dev/null
}

# Usage: follow PAGE HEADING; runs the sh blocks there, and makes the edits of its ini and diff blocks.
follow() {
    local line kind='' block='' inside='' followed=''
    echo "---- $1: $2"
    while IFS= read -r line; do
        if [[ $kind && $line == '```' ]]; then
            if [[ $inside ]]; then
                case $kind in
                    sh) as_admin "$block" ;;
                    ini | diff) edit "$block" ;;
                esac
                followed=yes
            fi
            kind='' block=''
        elif [[ $kind ]]; then
            block+=$line$'\n'
        elif [[ $line == '```'* ]]; then
            kind=${line#'```'} kind=${kind:-text}
        elif [[ $line == '#'* ]]; then
            inside=''
            [[ ${line#* } != "$2" ]] || inside=yes
        fi
    done <"$checkout/$1"
    [[ $followed ]] || fail "$1 has nothing to do under '$2'"
}

# A block's first line names the file. A setting takes the place of any of the same key.
edit() {
    local file line
    {
        read -r _ file
        while read -r line; do
            case $line in
                '') ;;
                -*)
                    grep -qxF -- "${line#-}" "$file" || fail "$file has no line '${line#-}'"
                    sed -i "\|^${line#-}$|d" "$file"
                    ;;
                *)
                    line=${line#+}
                    sed -i "\|^${line%%=*}=|d" "$file"
                    echo "$line" >>"$file"
                    ;;
            esac
        done
    } <<<"$1"
}
