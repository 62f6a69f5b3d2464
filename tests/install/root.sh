#!/usr/bin/env bash
# Fresh Debian systems in folders, as a new user has them: the base, sudo, and the account `user`.
#
#   root.sh make ROOT SUITE [OPTION ...]   makes one; the options are debootstrap's
#   root.sh run ROOT COMMAND               runs a line of bash in it, in that user's home
#
# Both need root. $SHARED lists folders to lend read-only, as FOLDER:PLACE. The mounts and processes
# are in namespaces that end with the command, so ROOT can always be deleted.
set -euo pipefail

make_root() {
    local root=$1 suite=$2
    unshare --mount debootstrap --variant=minbase --include=sudo "${@:3}" "$suite" "$root" \
        ${MIRROR:+"$MIRROR"}
    chroot "$root" useradd --create-home --shell /bin/bash user
    echo "user ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/user"
    printf '127.0.0.1 localhost %s\n' "$(hostname)" >"$root/etc/hosts"
    # The authorities that this machine's network needs count once ca-certificates is installed.
    mkdir -p "$root/usr/local/share"
    cp -r /usr/local/share/ca-certificates "$root/usr/local/share/"
}

mount_into() {
    local root=$1 pair
    # A root that is a mount point lets bubblewrap work, as it does not after chroot.
    mount --bind "$root" "$root"
    mount -t proc proc "$root/proc"
    mount --rbind /sys "$root/sys"
    mount --rbind /dev "$root/dev"
    for pair in ${SHARED:-}; do
        mkdir -p "$root${pair#*:}"
        mount --bind -o ro "${pair%%:*}" "$root${pair#*:}"
    done
}

enter() {
    local root=$1 command=$2 network
    ((BASHPID == 1)) # or else the mounts would be this machine's own
    mapfile -t network < <(env | grep -iE '^(https?_proxy|no_proxy|HF_HUB_\w*|PIP_(CERT|INDEX_URL))=')
    mount_into "$root"
    cd "$root"
    pivot_root . mnt
    umount --lazy /mnt
    cd /home/user
    setpriv --reuid user --regid user --init-groups env -i HOME=/home/user USER=user LANG=C.UTF-8 \
        PATH=/usr/local/bin:/usr/bin:/bin "${network[@]}" bash -euo pipefail -c "$command"
}

case ${1:-} in
make) make_root "${@:2}" ;;
run) exec unshare --mount --pid --kill-child "$0" enter "${@:2}" ;;
enter) enter "${@:2}" ;;
*)
    echo "usage: $0 make ROOT SUITE [OPTION ...] | run ROOT COMMAND" >&2
    exit 2
    ;;
esac
