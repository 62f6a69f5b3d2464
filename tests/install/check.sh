#!/usr/bin/env bash
# Builds, installs and uses the last commit as a new user would, in fresh Debian systems.
#
#   sudo tests/install/check.sh FOLDER SUITE [CHECK ...]
#
# FOLDER keeps the systems, so a later run builds only what has changed. The checks, in their order:
# readme install deb tarball python aarch64. It needs debootstrap, and an x86-64 machine.
# shellcheck disable=SC2016
set -euo pipefail
if (($# < 2 || EUID != 0)); then
    echo "usage: sudo $0 FOLDER SUITE [CHECK ...]" >&2
    exit 2
fi
here=$(dirname "$(realpath "$0")")
suite=$2
work=$(realpath --canonicalize-missing "$1")/$suite
checks=("${@:3}")
if ((${#checks[@]} == 0)); then
    checks=(readme install deb tarball python aarch64)
fi

export SHARED="$work/lent:/srv"
use=/srv/checks/use.sh
tools="pkg-config cmake make libdlpack-dev man-db bash-completion zsh fish python3"

# on SYSTEM COMMANDS runs them as that system's ordinary user. Only the last line may have &&:
# bash goes on after a failure to the left of one.
on() {
    "$here/root.sh" run "$work/$1" "$2"
}

apt_install() {
    on "$1" "sudo apt-get update -qq
        sudo DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $2 >/dev/null"
}

start_afresh() {
    rm -rf "${work:?}/$1"
    cp -a "$work/base" "$work/$1"
}

prepare() {
    mkdir -p "$work/lent" "$work/downloads"
    if [[ ! -e $work/base/home/user ]]; then
        "$here/root.sh" make "$work/base" "$suite" --cache-dir "$work/downloads" >/dev/null
    fi
    rm -rf "$work/lent/ingot.git" "$work/lent/checks"
    git -c safe.directory='*' clone --quiet --bare --single-branch "file://$here/../.." \
        "$work/lent/ingot.git"
    chown -R 1000 "$work/lent/ingot.git"
    cp -r "$here" "$work/lent/checks"

    if [[ ! -d $work/builder/home/user/ingot ]]; then
        start_afresh builder
        apt_install builder "git make"
        on builder "git clone --quiet file:///srv/ingot.git"
    fi
    on builder "cd ingot && git fetch --quiet origin HEAD && git reset --hard FETCH_HEAD"
}

make_packages() {
    on builder "cd ingot && make package"
    cp "$work"/builder/home/user/ingot/build/ingot*.{deb,tar.gz} "$work/lent"
}

check_readme() {
    on builder "cd ingot && make demo && make test"
}

check_install() {
    on builder 'cd ingot && sudo make install && [[ -z $(find build -user root) ]]'
    apt_install builder "$tools"
    on builder "mv ingot away
        trap 'mv away ingot' EXIT
        XDG_DATA_DIRS=/usr/local/share:/usr/share $use /usr/local program library manual"
    on builder 'cd ingot
        sudo make uninstall
        [[ -z $(find /usr/local -name "*ingot*") ]]
        make install DESTDIR="$HOME/stage" PREFIX=/usr
        ~/stage/usr/bin/ingot --version
        make uninstall DESTDIR="$HOME/stage" PREFIX=/usr && [[ -z $(find ~/stage ! -type d) ]]'
}

# It must train with no more than what it depends on, and download with what it recommends.
check_deb() {
    make_packages
    start_afresh deb
    apt_install deb "/srv/ingot_*_amd64.deb"
    on deb "$use /usr program && sudo dpkg --purge ingot"
    apt_install deb "--install-recommends /srv/ingot_*_amd64.deb"
    on deb "ingot doctor && ingot data /usr/share/ingot/recipes/demo.yaml >/dev/null"
    apt_install deb "$tools"
    on deb "$use /usr library manual && sudo dpkg --purge ingot"
    on deb '[[ -z $(find /usr -name "*ingot*") ]]'
}

check_tarball() {
    local prefix=/home/user/anywhere
    make_packages
    start_afresh tarball
    apt_install tarball "gcc libc6-dev"
    on tarball "mkdir $prefix
        tar -xf /srv/ingot-*-x86_64.tar.gz --strip-components=1 -C $prefix
        PATH=$prefix/bin:\$PATH $use $prefix program"
    apt_install tarball "pkg-config cmake make libdlpack-dev libpng16-16"
    on tarball "export PATH=$prefix/bin:\$PATH LD_LIBRARY_PATH=$prefix/lib
        PKG_CONFIG_PATH=$prefix/lib/pkgconfig $use $prefix library"
}

# PyTorch and transformers are lent from the tests' environment, so the system's Python must be of
# that one's version. With a commit's hash in the URL, pip keeps the wheel that it builds.
check_python() {
    local venv SHARED=$SHARED
    venv=$(cd "$here/../.." && scripts/venv.sh tests/requirements.txt)
    SHARED+=" $(echo "$venv"/lib/python*/site-packages):/opt/peers"
    local make_venv='python3 -m venv --clear venv
        . venv/bin/activate
        echo /opt/peers >"$(echo venv/lib/python*/site-packages)/peers.pth"'

    on builder "ingot/scripts/install.sh build venv
        $make_venv"'
        url=git+file:///srv/ingot.git@$(git -C ingot rev-parse HEAD)
        pip install --quiet "$url"
        python /srv/checks/use_python.py
        pip wheel --quiet --no-deps "$url"'
    cp "$work"/builder/home/user/ingot-*.whl "$work/lent"
    start_afresh python
    apt_install python "python3-venv gcc libc6-dev libpng16-16"
    on python "$make_venv
        pip install --quiet /srv/ingot-*.whl
        python /srv/checks/use_python.py"
}

check_aarch64() {
    on builder 'cd ingot
        make
        make package CROSS=aarch64
        rm -rf out
        arm() { CC="aarch64-linux-gnu-gcc -mcpu=generic" qemu-aarch64-static build-aarch64/ingot "$@"; }
        for precision in fp32 bf16; do
            run=(train recipes/demo-offline.yaml max_steps=6 batch_size=1 precision=$precision)
            INGOT_CPU_ISA=portable build/ingot "${run[@]}" output_dir="out/x86-$precision"
            arm "${run[@]}" output_dir="out/arm-$precision"
            python3 /srv/checks/same_losses.py 1e-5 out/{arm,x86}-$precision
        done
        ask=(generate model=out/arm-fp32/model prompt=Hello temperature=1 max_new_tokens=16)
        arm "${ask[@]}" >out/sample
        INGOT_CPU_ISA=portable build/ingot "${ask[@]}" | cmp - out/sample'
}

prepare
for check in "${checks[@]}"; do
    start=$SECONDS
    echo "== $check"
    "check_$check"
    echo "== $check: passed in $((SECONDS - start)) s"
done
