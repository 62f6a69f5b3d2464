#!/usr/bin/env bash
# Installs the missing apt packages of each group named: build test package peers venv format lint
# fuzz. With INGOT_INSTALL=0, or without apt, it only lists them. With CROSS=aarch64, the libraries
# are that processor's.
set -euo pipefail

case ${CROSS:-} in
'') foreign='' ;;
aarch64) foreign=arm64 ;;
*)
    echo "CROSS=$CROSS: the one processor to cross-build for is aarch64" >&2
    exit 2
    ;;
esac

# A name alone would also match the package of another architecture.
for_target() {
    local architecture=${foreign:-$(dpkg --print-architecture 2>/dev/null)}
    echo "${@/%/${architecture:+:$architecture}}"
}

packages_of() {
    case $1 in
    build)
        echo gcc g++ libc6-dev make cmake ca-certificates libcurl-dev libdlpack-dev \
            libmicrohttpd-dev libopenmpi-dev openmpi-bin bubblewrap python3
        for_target libjson-c-dev libpcre2-dev libssl-dev libutf8proc-dev libxxhash-dev libyaml-dev \
            liblz4-dev libsnappy-dev libzstd-dev zlib1g-dev libpng-dev libseccomp-dev
        if [[ -n $foreign ]]; then
            echo "g++-$CROSS-linux-gnu" qemu-user-static
            for_target libcurl4 libmicrohttpd12
        elif [[ $(uname -m) == x86_64 ]]; then
            echo libxsmm-dev
        fi
        ;;
    test) for_target libcriterion-dev ;;
    package) echo dpkg-dev ;;
    peers) echo openssl iproute2 pkg-config g++ ;;
    venv) echo python3-venv ;;
    format) echo clang-format ;;
    lint) echo clang-tidy ;;
    fuzz) echo clang libclang-rt-dev ;;
    *)
        echo "install.sh: there is no group named $1" >&2
        return 2
        ;;
    esac
}

is_installed() {
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Prints the package to install for a need, if it is not met.
missing_package() {
    case $1 in
    libcurl-dev)
        # The flavours conflict, and only their common headers are used.
        is_installed libcurl4-gnutls-dev || is_installed libcurl4-openssl-dev ||
            is_installed libcurl4-nss-dev || echo libcurl4-openssl-dev
        ;;
    cmake | make | openssl | pkg-config | clang*) command -v "$1" >/dev/null || echo "$1" ;;
    # Debian 13 has some libraries under a name that ends in t64.
    *) is_installed "$1" || is_installed "${1/:/t64:}" || echo "$1" ;;
    esac
}

missing=()
for group in "$@"; do
    needs=$(packages_of "$group")
    for need in $needs; do
        mapfile -t -O "${#missing[@]}" missing < <(missing_package "$need")
    done
done
if ((${#missing[@]} == 0)); then
    exit 0
fi
if [[ ${INGOT_INSTALL:-1} == 0 ]] || ! command -v apt-get >/dev/null; then
    echo "Going on without installing these Debian packages, or their like: ${missing[*]}" >&2
    exit 0
fi

as_root=()
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
        echo "As root, run: apt-get install ${missing[*]}" >&2
        exit 1
    fi
    as_root=(sudo)
    echo "Using sudo, which may ask for your password (INGOT_INSTALL=0 skips this)." >&2
fi
echo "Installing with apt-get: ${missing[*]}" >&2
if [[ -n $foreign ]]; then
    "${as_root[@]}" dpkg --add-architecture "$foreign"
fi
# One broken source fails the update, though the packages may still be installable.
"${as_root[@]}" "${apt[@]}" update >&2 || true
"${as_root[@]}" "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2
