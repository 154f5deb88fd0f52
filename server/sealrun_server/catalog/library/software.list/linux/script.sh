set -euo pipefail

# Each source prints its name, then the package's name, version and publisher.
packages=''
if command -v dpkg-query >/dev/null; then
    # Names as advisories give them, without the architecture. A library for two of those is listed once.
    packages+=$(dpkg-query --show --showformat '${db:Status-Status}\t${Package}\t${Version}\t${Maintainer}\n' |
        sed -n -E 's/^(installed|triggers-[a-z]+)/dpkg/p' | uniq)$'\n'
fi
rpm=(rpm)
# Beside dpkg, rpm would look for a database in the account's home, and create one. Only the system's counts.
if [[ $packages == dpkg* ]]; then
    rpm=()
    for database in {/var/lib/rpm,/usr/lib/sysimage/rpm}/{Packages,Packages.db,rpmdb.sqlite}; do
        if [[ -s $database ]]; then rpm=(rpm --dbpath "${database%/*}"); fi
    done
fi
if ((${#rpm[@]})) && command -v rpm >/dev/null; then
    packages+=$("${rpm[@]}" --query --all --queryformat 'rpm\t%{NAME}\t%{VERSION}-%{RELEASE}\t%|VENDOR?{%{VENDOR}}:{}|\n' |
        sed '/^rpm\tgpg-pubkey\t/d')$'\n'
fi
if [[ $packages != *[a-z]* ]]; then
    echo 'Cannot list software: this device has neither dpkg nor rpm.' >&2
    exit 1
fi
if command -v snap >/dev/null; then
    if ! packages+=$(LC_ALL=C snap list | awk 'NR > 1 { sub(/\*+$/, "", $5); print "snap\t" $1 "\t" $2 "\t" $5 }')$'\n'; then
        # A list without them would pass for a whole one.
        for installed in /var/lib/snapd/snaps/*.snap; do
            [[ -e $installed ]] || continue
            echo 'Cannot list software: this device has Snap packages, and snapd did not answer. Start snapd.' >&2
            exit 1
        done
        echo 'Snap packages are left out: snapd did not answer.' >&2
    fi
fi
if command -v flatpak >/dev/null; then
    packages+=$(flatpak list --app --columns=name,version | sed 's/^/flatpak\t/')
fi

packages=$(LC_ALL=C sort -f -t $'\t' -k2,2 <<<"$packages" | tr '\t' '\037')
shopt -s nocasematch
total=0 rows=''
while IFS=$'\037' read -r source package version publisher; do
    [[ $package && $package == *"$name"* ]] || continue
    ((++total <= limit)) || continue
    publisher=${publisher%% <*}
    rows+=$(json_object name="${package:0:200}" version~="${version:0:100}" publisher~="${publisher:0:200}" source="$source")$'\n'
done <<<"$packages"
json_object total:="$total" software+="$(json_array <<<"$rows")"
