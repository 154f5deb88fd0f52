set -euo pipefail
export LC_ALL=C

as_of=''
# Fedora offers apt too, but it manages nothing there.
if command -v apt-get >/dev/null && { [[ -s /var/lib/dpkg/status ]] || ! command -v dnf >/dev/null; }; then
    # Empty cache names keep apt from writing anything.
    apt=(apt-get -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
    # shellcheck disable=SC2016 # apt fills this in.
    newest=$("${apt[@]}" indextargets --format '$(FILENAME)' 'Identifier: Packages' |
        xargs -r -d '\n' stat -L -c %Y -- | sort -n | tail -n 1)
    if [[ -z $newest ]]; then
        echo 'Cannot tell which updates are pending: apt has no package lists. Run apt-get update first.' >&2
        exit 1
    fi
    as_of=$(date -u -d "@$newest" +%FT%TZ)
    # An upgrade reads "Inst NAME [OLD] (NEW ORIGINS [ARCH])"; a new dependency has no [OLD].
    updates=$("${apt[@]}" --simulate dist-upgrade |
        awk '$1 == "Inst" && $3 ~ /^\[/ { sub(/:.*/, "", $2); print (/\(.*(-security|Debian-Security)/ ? "true" : "false"), $2, substr($4, 2) }')
elif command -v dnf >/dev/null; then
    # Plugins can contact a subscription server, and a skipped repository would hide its updates.
    upgrades() {
        dnf --cacheonly --noplugins --quiet --setopt='*.skip_if_unavailable=false' \
            repoquery --upgrades --latest-limit=1 --queryformat '%{name} %{evr}\n' "$@"
    }
    if ! all=$(upgrades) || ! fixes=$(upgrades --security); then
        echo 'Cannot tell which updates are pending: dnf cannot read its cached package lists. Run dnf makecache first.' >&2
        exit 1
    fi
    updates=$(awk 'NR == FNR { fix[$1]; next } NF == 2 { print ($1 in fix ? "true" : "false"), $1, $2 }' \
        <(echo "$fixes") <(echo "$all"))
else
    echo 'Cannot tell which updates are pending: this device has neither apt nor dnf.' >&2
    exit 1
fi

total=0 rows=''
while read -r security package version; do
    [[ $package ]] || continue
    ((++total <= limit)) || continue
    rows+=$(json_object name="$package" version="$version" security:="$security" needs_restart:=null)$'\n'
done < <(sort -u <<<"$updates" | sort -s -k1,1r)
json_object total:="$total" as_of~="$as_of" updates+="$(json_array <<<"$rows")"
