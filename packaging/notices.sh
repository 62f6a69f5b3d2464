#!/usr/bin/env bash
# notices.sh FOLDER ARCHIVE... writes FOLDER/copyright: ingot's, and that of the Debian package of
# each static library. It copies the licences that these only refer to, and prints the sources.
set -euo pipefail
folder=$1
common=/usr/share/common-licenses

package_of() {
    dpkg-query --search "$(realpath "$1")" | sed 's/: .*//' || {
        echo "$1 is not from a Debian package, so its licence is unknown" >&2
        return 1
    }
}

source_of() {
    dpkg-query --show --showformat '${source:Package} (= ${source:Version})\n' "$1"
}

packages=$(for archive in "${@:2}"; do package_of "$archive" || exit; done | sort -u)
{
    echo "ingot is under the Apache License 2.0: see $common/Apache-2.0."
    echo "Its program and library hold code of the libraries below, whose notices are Debian's."
    echo "Each file of $common that is named here is also in licenses/."
    for package in $packages; do
        printf '\n======== %s ========\n\n' "$(source_of "$package")"
        cat "/usr/share/doc/${package%:*}/copyright"
    done
} >"$folder/copyright"

mkdir -p "$folder/licenses"
for licence in "$common"/*; do
    if grep -qE "$licence([^-.[:alnum:]]|[.]?\$|[.] )" "$folder/copyright"; then
        cp --dereference "$licence" "$folder/licenses/"
    fi
done

for package in $packages; do
    source_of "$package"
done | sort -u | paste -sd , | sed 's/,/, /g'
