#!/usr/bin/env bash
# Runs a program on two ranks that take each other for other machines: each has a name and a network
# of its own, and a virtual cable joins them. The machine's own network is not touched.
#
#     scripts/two-hosts.sh build/ingot train recipe.yaml
#
# The last line says how many bytes crossed the cable. It exits with 77 if this machine does not
# allow namespaces or virtual cables.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
self=$(realpath "$0")
first=192.0.2.1
second=192.0.2.2

require() {
    "$@" || {
        echo "two-hosts.sh: this machine cannot run: $*" >&2
        exit 77
    }
}

on_second() {
    nsenter --target "$SECOND_HOST" --net --uts "$@"
}

# A process that waits for this one to end holds the second host's namespaces.
make_second_host() {
    local answer
    exec {answer}< <(exec unshare --net --uts sh -c \
        'hostname second && echo $$ && exec tail --pid "$0" --sleep-interval 0.1 -f /dev/null' $$)
    require read -r -u "$answer" SECOND_HOST
    export SECOND_HOST
}

join_hosts() {
    require ip link add cable type veth peer name cable netns "$SECOND_HOST"
    ip address add $first/24 dev cable
    on_second ip address add $second/24 dev cable
    for link in lo cable; do
        ip link set $link up
        on_second ip link set $link up
    done
}

bytes_on_cable() {
    awk '$1 == "cable:" { print $2 + $10 }' /proc/net/dev
}

case ${1:-} in
"")
    echo "Usage: two-hosts.sh PROGRAM [ARGUMENT...]" >&2
    exit 2
    ;;
--as-ssh) # mpirun gives a host, and then a command for its shell
    on_second sh -c "${*:3}"
    ;;
--as-first-host)
    require hostname first
    make_second_host
    join_hosts
    # Images without ssh often select the "isolated" launcher, which knows no other host.
    mpirun --allow-run-as-root --bind-to none --host first,$second -n 2 --mca plm ^isolated \
        --mca plm_rsh_agent "$self --as-ssh" --mca pml ob1 --mca btl self,tcp "${@:2}"
    echo "$(bytes_on_cable) bytes crossed the cable"
    ;;
*)
    namespaces=(unshare --net --uts)
    ((EUID == 0)) || namespaces+=(--user --map-root-user)
    require "${namespaces[@]}" true
    exec "${namespaces[@]}" "$self" --as-first-host "$@"
    ;;
esac
