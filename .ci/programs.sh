# shellcheck shell=bash
# The outside programs that tests need. Each line of install_programs does nothing if its program is there.

# Tests run these programs as other accounts too, so they live outside any home folder.
CONDA_PROGRAMS=/opt/sealrun-ci

install_programs() {
    from_debian faketime lsof zsh
    from_debian wine wine64 binutils-mingw-w64-x86-64 wixl msitools
    from_debian git postgresql chromium-headless-shell
    # Not bin/pwsh, a wrapper that fails when it is reached through a link.
    from_conda_forge powershell powershell/pwsh
    from_debian systemd procps openssl
    from_debian rpm
    from_debian iproute2
    from_debian dbus-daemon gnome-keyring
    from_conda_forge actionlint bin/actionlint
    from_conda_forge shellcheck bin/shellcheck
    from_conda_forge uv bin/uv
    from_pypi mcp1-python mcp==1.30.0
    from_npm mcp-node @modelcontextprotocol/{sdk@1.32.3,client@2.6.0,inspector@2.19.0,conformance@0.2.0-alpha.12}
    from_npm oidc-node oidc-provider@9.16.1
}

# from_debian PACKAGE...
from_debian() {
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# from_conda_forge PACKAGE PATH_OF_ITS_PROGRAM
from_conda_forge() {
    local prefix=$CONDA_PROGRAMS/$1 program=${2##*/}
    command -v "$program" >/dev/null && return
    if ! command -v micromamba >/dev/null; then
        echo "Cannot install $program without micromamba. Put either on PATH." >&2
        return 1
    fi
    micromamba create --yes --quiet --root-prefix "$CONDA_PROGRAMS/.mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge "$1"
    chmod -R a+rX "$CONDA_PROGRAMS"
    ln -sf "$prefix/$2" "/usr/local/bin/$program"
}

# from_pypi NAME REQUIREMENT...: NAME becomes a Python that has these packages and none of the project's.
from_pypi() {
    local name=$1 prefix=$CONDA_PROGRAMS/$1 uv=.cache/uv/bin/uv
    shift
    has_launcher "$name" "$@" && return
    make --silent "$uv"
    python3 -m venv --clear --without-pip "$prefix"
    "$uv" pip install --quiet --compile-bytecode --python "$prefix/bin/python" "$@"
    add_launcher "$name" "$prefix/bin/python" "$@"
}

# from_npm NAME PACKAGE...: NAME becomes a Node 24 with these packages in its global folder.
from_npm() {
    local name=$1 prefix=$CONDA_PROGRAMS/$1
    shift
    has_launcher "$name" "$@" && return
    micromamba create --yes --quiet --root-prefix "$CONDA_PROGRAMS/.mamba" --prefix "$prefix" \
        --override-channels --channel conda-forge nodejs=24
    PATH=$prefix/bin:$PATH npm install --global --prefix "$prefix" --ignore-scripts --no-audit --no-fund "$@"
    add_launcher "$name" "env NODE_PATH=$prefix/lib/node_modules $prefix/bin/node" "$@"
}

# A launcher records its pinned packages, so that changing a pin installs them again.
has_launcher() {
    grep -qsxF "# ${*:2}" "/usr/local/bin/$1"
}

# add_launcher NAME COMMAND PACKAGE...
add_launcher() {
    printf '#!/bin/sh\n# %s\nexec %s "$@"\n' "${*:3}" "$2" >"/usr/local/bin/$1"
    chmod a+rx "/usr/local/bin/$1"
}
