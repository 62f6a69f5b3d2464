#!/usr/bin/env bash
# The work of `make install` and `make uninstall`:
#
#   place.sh install PREFIX BUILD
#   place.sh uninstall PREFIX
#
# The list of files lies with them, so that removing them needs no build. $DESTDIR precedes paths.
set -euo pipefail
prefix=$(realpath --canonicalize-missing --no-symlinks "${2/#\~\//$HOME/}")
root=${DESTDIR:-}
list=$root$prefix/share/ingot/installed-files.txt

# The list keeps an earlier version's files too.
add_files() {
    local manifest=$1/install_manifest_Unspecified.txt
    cmake --install "$1" --prefix "$prefix" --component Unspecified >/dev/null
    touch "$list"
    sort --unique --output "$list" "$list" "$manifest"
    rm "$manifest" # left there by root, it would stop the owner's next installation
}

remove_files() {
    local files file
    mapfile -t files <"$list"
    for file in "${files[@]}"; do
        rm -f "$root$file"
    done
    rm "$list"
    for file in "$root$prefix"/{share,share/doc,lib*/cmake,lib/*/cmake}/ingot; do
        if [[ -d $file ]]; then
            find "$file" -type d -empty -delete
        fi
    done
}

if [[ $1 == install ]]; then
    add_files "$3"
    echo "Installed $root$prefix/bin/ingot, and the files that $list names"
elif [[ -f $list ]]; then
    remove_files
    echo "Removed ingot from $root$prefix"
else
    echo "make install has put nothing in $root$prefix: give the PREFIX that it was given" >&2
    exit 1
fi
if [[ -z $root ]] && ((EUID == 0)); then
    PATH=$PATH:/sbin ldconfig
fi
