#!/usr/bin/env bash
# mesa-root.sh FOLDER 25|26: a Debian 13 root with that Mesa's Rusticl and DRM shim. Run it as root.
set -euo pipefail
root=$1 version=$2
suite=trixie
[[ $version == 25 ]] || suite=trixie-backports

installed() {
    # shellcheck disable=SC2016 # dpkg-query expands it
    chroot "$root" dpkg-query -W -f '${Version}' mesa-drm-shim 2>/dev/null
}

if [[ -z $(installed) ]]; then
    debootstrap --variant=minbase trixie "$root" >/dev/null
    [[ $suite == trixie ]] ||
        sed "s/trixie/$suite/" "$root/etc/apt/sources.list" >"$root/etc/apt/sources.list.d/$suite.list"
    chroot "$root" apt-get -qq update
    DEBIAN_FRONTEND=noninteractive chroot "$root" apt-get -qq install --no-install-recommends \
        --target-release "$suite" mesa-opencl-icd mesa-drm-shim >/dev/null
fi
echo "Mesa $(installed)"
# Backports move on, and a newer Mesa is as good a check.
(($(installed | cut -d. -f1) >= version))
