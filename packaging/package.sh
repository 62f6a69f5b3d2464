#!/usr/bin/env bash
# Packs the build folder that `make package` names into a tarball and a .deb, and leaves them there.
# shellcheck disable=SC1091,SC2154
set -euo pipefail
umask 022
build=$(realpath "$1")
packaging=$(dirname "$(realpath "$0")")
source "$build/package.env"

if ! command -v dpkg-shlibdeps >/dev/null; then
    echo "Packages are made on Debian or Ubuntu, with dpkg-dev. Elsewhere, use make install." >&2
    exit 1
fi
triplet=$("$compiler" -dumpmachine)
architecture=$(dpkg-architecture --host-type "$triplet" --query DEB_HOST_ARCH 2>/dev/null)
name=ingot-$version-linux-${triplet%%-*}
devices="CPUs and NVIDIA GPUs"
if [[ $cuda_headers == *NOTFOUND ]]; then
    devices="CPUs only"
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
cd "$stage"

make_tarball() {
    tar --create --gzip --owner 0 --group 0 --numeric-owner --sort name \
        --file "$build/$name.tar.gz" "$name"
    echo "Wrote $build/$name.tar.gz, for $devices"
}

# Debian looks for some files in places of its own.
lay_out_deb() {
    mkdir -p deb/DEBIAN
    mv "$name" deb/usr
    gzip -9n deb/usr/share/man/man1/ingot.1
    mv deb/usr/share/zsh/site-functions deb/usr/share/zsh/vendor-completions
    rm -r deb/usr/share/doc/ingot/{LICENSE,licenses}
    sed -i '/is also in licenses\/\.$/d' deb/usr/share/doc/ingot/copyright
    (cd deb && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
    echo "activate-noawait ldconfig" >deb/DEBIAN/triggers
    echo "libingot 0 ingot (>= $version)" >deb/DEBIAN/shlibs
}

# Prints the packages of the shared libraries that ingot is linked with, and their least versions.
linked_packages() {
    mkdir debian
    touch debian/control
    DEB_HOST_ARCH=$architecture dpkg-shlibdeps -O deb/usr/bin/ingot deb/usr/lib*/libingot.so.0 |
        sed 's/^shlibs:Depends=//'
}

make_deb() {
    local linked file=$build/ingot_${version}_$architecture.deb
    lay_out_deb
    linked=$(linked_packages)
    cat >deb/DEBIAN/control <<END
Package: ingot
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The ingot project}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk --apparent-size deb/usr | cut -f1)
Depends: $linked, gcc | clang, libc6-dev
Recommends: libcurl4 | libcurl3-gnutls, ca-certificates, libmicrohttpd12, bubblewrap, python3, libdlpack-dev
Suggests: openmpi-bin
Built-Using: $sources
Section: science
Priority: optional
Description: trainer for large language models
 Fine-tunes, pre-trains, samples and serves models in Hugging Face's format.
 This build is for $devices. It comes with recipes,
 and with the C library libingot and its header.
 .
 The CPU's kernels are compiled at run time. libcurl downloads models,
 libmicrohttpd serves them, bubblewrap and Python run their code, and Open MPI
 joins several ranks. The library's header includes DLPack's.
END
    dpkg-deb --root-owner-group -Zxz --build deb "$file" >/dev/null
    echo "Wrote $file, for $devices"
}

DESTDIR='' cmake --install "$build" --strip --prefix "$stage/$name" >/dev/null
sources=$("$packaging/notices.sh" "$name/share/doc/ingot" "${static_libraries[@]}")
make_tarball
make_deb
