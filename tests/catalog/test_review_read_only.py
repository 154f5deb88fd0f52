"""A script is read-only only if all of it is known to read."""

import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from sealrun_server.catalog.builtins import read_library
from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.folder import read_folder
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.programs import UNIX, WINDOWS
from sealrun_shared.tool import Parameter, Platform, Risk, Script, Shell, ValueType
from tests.catalog.test_review import review, tool
from tests.support import needs

BASH, ZSH, PWSH, POWERSHELL = Shell.BASH, Shell.ZSH, Shell.PWSH, Shell.POWERSHELL
SHELLS = [BASH, ZSH, pytest.param(PWSH, marks=needs.pwsh), pytest.param(POWERSHELL, marks=needs.pwsh)]
MANY_NAMES = [f"a{number}" for number in range(3000)]

READING = {
    BASH: r"""
    sleep 5 >/dev/null 2>&1 & echo a >&2; echo b >/dev/stderr; sh -c 'exit 1'; sleep 9 & job=$!; kill -s TERM "$job"
    echo 'rm -rf /' "reboot" # rm x⏎cat <<E⏎rm x⏎E⏎cat <<'E'⏎$(rm x)⏎E
    t=$(mktemp -d) || exit; trap 'rm -rf "$t"' EXIT; f="$t/a"; ls | tee "$f" > "${t}/b"
    systemctl status "$text"; command -v reboot; kill -0 1; crontab -l; mount; defaults read a; rpm -qi a
    [ "$text" -gt 0 ]; [[ $text == a && $# -gt 0 ]]; echo $((${#text} + 1)) ${a:-$text}
    n=$(wc -l < "$text"); echo $((n + 1)); bash -c 'echo "$1"' _ "$text"
    f() { local text=$1; echo $((text + $1)); }; f 2; declare -A seen; seen[$text]=1
    u="https://example.com/$text"; curl -s -o /dev/null -H "A: $text" "$u"; wget -qO- example.com
    kubectl -n a rollout status deploy/b; redis-cli INFO; nginx -v; docker ps -a; sudo -u a env TZ=UTC date +%F
    export PATH=/usr/bin:/bin:$PATH LC_ALL=C; tool=/usr/bin/sort; $tool -u /etc/passwd
    main() { show -r; }; show() { sort "$@" /etc/passwd; }; main
    find /var -name "$text" -mtime -1 -exec grep -l a \{\} + | xargs -0 ls -l
    awk -F: -v a="$text" '$3 > 9 && /a|b/ { print ($3 > 1), "a>b|c" > "/dev/stderr" }' "$text"
    sed -nE '/^w/,$ { s|[/|]w|e|gp; }' /etc/hosts; sed -e 1d -e 'y/a/b/' -- "$text"
    user=$(echo "show State:/Users/ConsoleUser" | scutil | awk '/Name :/ { print $3 }'); find /Users/$user
    while IFS=: read -r name _; do case $name in (a|b*) echo "$name" ;; *) ;; esac; done </etc/passwd
    . /etc/os-release; echo "$PRETTY_NAME"; df=$(command -v df); $df -h; if $(grep -q a /etc/hosts); then :; fi
    echo | openssl s_client -connect example.com:443; openssl s_client -connect example.com:443 </dev/null
    t=$(mktemp); trap "rm -f '$t'" EXIT; java -version 2> >(grep version); passwd -S "$text"; dpkg -l $text
    used=$(free -m | awk '/Mem/ {print $3}'); awk "BEGIN { print $used / 1024 }"; mysql -N -e 'SHOW STATUS'
    curl -s https://example.com | python3 -c 'import json, sys; print(json.load(sys.stdin)["a"])'
    git -C /srv branch --show-current; mysql a -e 'SHOW STATUS'; apt-get upgrade -s; uniq -c a; xxd -ps a; jobs -p
    d=$(mktemp -d) || { echo "No room" >&2; exit 1; }; ls > "$d/a"; e=$(mktemp -d); ls > "${e:?}/a"; rm -rf "$e"
    me=$(stat -f%Su /dev/console); eval echo "~$me"; ls | perl -ne 'print $1 if /a(\d+)$/'; chage -l $text
    mdls -name kMDItemVersion -raw "$text"; podman ps -a; awk '{ print $1 / 1e6 }'; printf '%d%%n' 1; rpm -q a
    """,
    ZSH: r"""
    for file in /etc/*.conf(N); do print -r -- "$file"; done; echo ${(f)text} ${(j:, :)text} ${=text}
    printf '%-9s 100%%\n' "$text"; printf '%d' 1; exit $?
    """,
    PWSH: r"""
    Start-Sleep 1; Set-StrictMode -Version 3; ls 2>&1 > $null; Get-Service $text | ? Status -eq Running | % Name
    'Remove-Item a'; "a `" ; del b" <# del c #> # del d⏎@'⏎del e⏎'@⏎@"⏎" ; del f⏎"@
    $t = New-TemporaryFile; 1 | Out-File $t; Remove-Item -Force $t
    @{ del = 1; kill = 2 }; switch ($text)⏎{ kill { 1 }⏎del { 2 } }
    function Show-All { Set-Row 1 }; function Set-Row($a) { $a }; Show-All; $block = { 1 }; & $block
    sc.exe query $text; reg query HKLM\a; schtasks /query /fo csv; net start; ipconfig /all; dsregcmd /status
    irm "https://example.com/$text" -Method Get; & "$env:windir\System32\whoami.exe" /groups; cmd /c ver
    $map = [ordered]@{ }; $map.b = 1; $map['c'] = 2; $list = [Collections.Generic.List[string]]::new(); $list.Add('a')
    $text.Replace('a', 'b').Trim(); [math]::Round(1.5); [IO.File]::ReadAllText($text); (Get-Date).AddDays(-1)
    Import-Module ActiveDirectory; Get-ADUser -Filter * -Prop mail; Get-VM; Get-MgUser -All
    Get-ADUser -Filter { Enabled -eq $true -and Name -like 'a*' }
    function Show-Each { begin { function Show-One { 1 } } process { Show-One } }; git.exe --version
    Start-Job { Get-Date } | Wait-Job; $ping = [Net.NetworkInformation.Ping]::new(); $ping.Send('example.com')
    function Show-One { 1 }; Start-Job { 1 }; 1 | % { Show-One }; wmic os get a,b; $a.Replace('-', 'b').Replace('b', '')
    """,
    POWERSHELL: r"""
    gwmi Win32_BIOS; curl https://example.com -UseBasicParsing
    gwmi -Query "select * from Win32_Service where Name='$text'"
    function Show-Class($class) { gwmi $class }; Show-Class Win32_BIOS; Show-Class -class Win32_Fan; gci | % Title
    $all = 'Win32_BIOS', 'Win32_Fan'; foreach ($each in $all) { gwmi $each }; $p = @{ Class = 'Win32_Fan' }; gwmi @p
    $group = [adsi]'WinNT://./a'; $group.Invoke('Members'); $s = New-Object -ComObject Schedule.Service; $s.Connect()
    """,
}

# Each script, and after the arrow what its concern names if that is not the whole script.
UNKNOWN = {
    BASH: r"""
    kubectl rollout restart deploy/a
    redis-cli FLUSHALL
    nginx -s reload
    curl -X DELETE https://example.com/a
    curl -d a https://example.com/a
    curl -sO https://example.com/a
    curl gopher://localhost:6379/_FLUSHALL
    frobnicate --all
    sort -uo a b
    uniq a b
    date 010100002030
    hostname a
    sysctl a=1
    ip link set eth0 down
    journalctl --vacuum-time=1s
    journalctl -n "$text"
    systemctl --now disable a
    docker exec a b
    git fetch
    sqlite3 a 'select 1; delete from b' → sqlite3
    plutil -convert xml1 a
    dscl . -create /Users/a
    sudo -u a env TZ=a timeout -s 9 5 /bin/rm -f a → /bin/rm -f a
    ls | xargs -n 1 rm → rm
    ls | xargs sort → sort
    find . -name a -delete
    find . -exec chmod 600 {} \; → chmod 600
    find "$text"
    find . *
    find . {-delete,}
    a=$(cat b); find . $a → find . $a
    a='. -delete'; find $a → find $a
    IFS=,; a=.,-delete; find $a → find $a
    sort() { :; } → replaces sort
    f() { sort "$@"; }; f a; f -o a → sort
    f() { shift; sort "$1"; }; f a -oa → sort
    sort 2>/dev/null -o a → sort -o a
    launchctl asuser 501 defaults write a b c → defaults write
    kill $! 1
    sed -i.bak s/a/b/ c
    sed -n 's/a/b/w c' → sed
    sed -e p -e '1e id' → sed
    sed "s/a/$text/" → sed
    sed -f a
    awk 'BEGIN { system("a") }' → awk
    awk '{ print $1 > "a" }' → awk
    awk '{ printf("a") >> $2 }' → awk
    awk '{ print 1,⏎2 > "a" }' → awk
    awk '{ print | "sh" }' → awk
    awk '{ "a" | getline }' → awk
    awk '{ if (1) /"/; system("a"); /"/ }' → awk
    awk "/$text/" → awk
    echo a >> "$text" → >> "$text"
    echo a >&b → >& b
    { echo a; } > b → > b
    cat <<E > a⏎b⏎E → > a
    exec 3<>/dev/tcp/localhost/6379 → /dev/tcp
    exec 3</etc/a → 3< /etc/a
    cat <<-E⏎	$(frob)⏎	E → frob
    cat <<E⏎`frob`⏎E → frob
    echo ${a#$(frob)} → frob
    echo "${a:-`frob`}" → frob
    echo `echo \`frob\`` → frob
    echo $((1 + $(frob))) → frob
    a=(1 $(frob)) → frob
    cat <(frob) → frob
    case a in $(frob)) ;; esac → frob
    trap frob EXIT → frob
    bash -c frob → frob
    fr\⏎ob → frob
    sh -c '((frob))' → sh -c
    echo "$\⏎(frob)" → could not be reviewed
    echo "${a:-'$(frob)'}" → could not be reviewed
    if true; then → could not be reviewed
    a='b[$(frob)]'; echo $((a)) → subscript
    declare -a a='($(frob))' → declare
    declare -n a=PATH → declare
    echo ${!a} → ${!a}
    echo ${a@P} → ${a@
    eval ls → eval
    source a
    . a
    ./ls
    /tmp/ls
    "$text" a
    $a frob; a=echo → frob
    true || a=echo; $a frob → frob
    a=ls; read a; $a → $a
    a=ls; : ${a:=frob}; $a → $a
    frob; frob() { :; } → frob
    (frob() { :; }); frob → frob
    f() { frob; }; f; frob() { :; } → frob
    frob() { :; }; command frob → frob
    frob() { :; }; unset frob; frob → unset frob
    alias ls=frob
    hash -p /tmp/a ls
    PATH=/tmp:$PATH → PATH
    read PATH → PATH
    for PATH in a; do ls; done → PATH
    LD_PRELOAD=a ls → LD_PRELOAD
    env LD_PRELOAD=a ls → LD_PRELOAD
    export KUBECONFIG=a → KUBECONFIG
    set -a
    t=$(mktemp); t=/etc/a; \rm "$t" → rm
    t=$(mktemp -d); rm -r "$t/../a" → rm
    t=$(mktemp -d); rm -r "$t/$text" → rm
    false && t=$(mktemp -d); rm -r "$t/etc" → rm
    t=$(mktemp); mv "$t" /etc/a → mv
    t=$(mktemp); trap "rm -f $t $text" EXIT → trap
    . /etc/os-release; $ID → $ID
    $(which sw_vers) frob → frob
    $(frob 2>&1 >/dev/null) a → frob
    a=$(free | awk '{ print "a" }'); sed $a → sed
    echo DELETE | openssl s_client -connect example.com:443 → s_client
    echo | openssl s_client -connect example.com:443 <a → s_client
    ls > >(tee a) → tee a
    python3 -c 'import os; os.remove("a")' → os.remove
    python3 -c 'import os; os.system("frob")' → frob
    python3 -c 'print "a"' → python -c
    python3 -c "print('$text')" → python3 -c
    networkctl down eth0
    dnf history undo 3
    ip link s eth0 down
    nft list ruleset \; flush ruleset → nft
    mysql -e 'DROP TABLE a' → mysql
    pidstat -e frob
    jobs -x frob
    kill 1234 -0
    bash /tmp/a -n
    unzip a.zip b -l
    tar If frob a.tar -t
    ntpdate example.com -q
    uniq a -c
    xxd -ps a b
    xxd -pl 5 a
    tree -Lo 1 a
    git branch -C a
    nmcli dev wifi hotspot
    dnsdomainname -y a
    mdls -plist a b
    dsmemberutil flushcache
    lsappinfo list kill a
    podman info --runtime=/tmp/a
    rpm -qf '%(frob)'
    mktemp /tmp/../etc/aXXX
    find . -exec echo "$text" , -delete -exec echo \; → find
    awk 'BEGIN { a = 1e1system("a") }' → awk
    psql -c 'select (1).pg_terminate_backend' → psql
    printf %n PATH → printf
    echo {a}</etc/a → could not be reviewed
    a=(); declare a="$text" → declare
    t=$(mktemp -d); rm -rf "$t/etc" → `|| exit` after mktemp
    t=$(mktemp -d); rm -rf "$t"/* → rm
    t=$(mktemp -d); cd "$t"; rm * → rm
    t=$(mktemp -d) && echo a; ls > "$t/a" → > "$t/a"
    t=$(mktemp -d) || echo a; ls > "$t/a" → > "$t/a"
    t=$(mktemp -d) || (exit 1); ls > "$t/a" → > "$t/a"
    t=$(mktemp -d) || { rm -r "$t/etc"; exit; } → rm
    ! t=$(mktemp -d) || exit; ls > "$t/a" → > "$t/a"
    t=$(mktemp -d) u=$(true) || exit; ls > "$t/a" → > "$t/a"
    export t=$(mktemp -d) || exit; ls > "$t/a" → > "$t/a"
    trap 'rm -r "$t/etc"' EXIT; t=$(mktemp -d) || exit → rm
    set -e; set +e; t=$(mktemp -d); ls > "$t/a" → > "$t/a"
    set -e; f() { t=$(mktemp -d); ls > "$t/a"; }; f || : → > "$t/a"
    : $((1 / 0)); set -e⏎t=$(mktemp -d)⏎ls > "$t/a" → > "$t/a"
    (set -e); t=$(mktemp -d); ls > "$t/a" → > "$t/a"
    t=$(! mktemp -d) || exit; ls > "$t/a" → > "$t/a"
    t=$(mktemp -d &) || exit; ls > "$t/a" → > "$t/a"
    t=$(mktemp -d) || exit 99999999999999999999; ls > "$t/a" → > "$t/a"
    f() { :; }; trap f DEBUG⏎f() { set +e; }⏎set -e⏎t=$(mktemp -d); ls > "$t/a" → > "$t/a"
    f() { :; }; g() { f; }; g⏎f() { $a frob; }; g⏎a=echo → frob
    if :; then json_array() { $a frob; }; fi; json_array⏎a=echo → frob
    if :; then json_object() { "$1"; }; json_object ls; fi; json_object frob → "$1"
    log() { $a frob; }; b=log; $b show⏎a=echo → frob
    local a=echo; $a frob → frob
    declare -g a=echo; $a frob → frob
    declare a=echo </none; $a frob → frob
    eval echo "~$text" → eval
    perl -pe 's/a/`frob`/e' → perl
    perl -pe 's/a/@{[ frob ]}/' → perl
    perl -ne 'print if /(?{ frob })/' → perl
    perl -pi -e 's/a/b/' → perl
    perl -ne print '/sbin/frob|' → perl
    defaults export a b
    readonly a⏎a=echo⏎$a frob → frob
    """,
    ZSH: r"""
    ls *(e:frob:) → could not be reviewed
    a='*(e:frob:)'; ls $~a → could not be reviewed
    path=(/tmp) → path
    functions[ls]=frob → functions
    a=b; find . $a:s/b/-delete/ → find
    hash ls=/tmp/a
    echo ${(e)text} → could not be reviewed
    cat =(frob) → could not be reviewed
    a=ls; : ${a::=frob}; $a → could not be reviewed
    """,
    PWSH: r"""
    iisreset
    dsregcmd /leave
    Update-MgUser -UserId a
    Move-VM a b
    Get-Frob
    Get-WindowsUpdate -Install
    Get-MgUser -OutFile a
    Test-ComputerSecureChannel -Rep
    Test-ComputerSecureChannel @a
    Invoke-RestMethod https://example.com -Method Delete
    iwr https://example.com -OutFile a
    Invoke-CimMethod -MethodName Reboot
    Remove-Item a -WhatIf
    gci | ri → ri
    gci | % Delete → % Delete
    gci | % $text → % $text
    (gci).ForEach('Delete') → .ForEach()
    if ($a) { $b = Restart-Service spooler } → Restart-Service
    "a $(del b)" → del b
    'a' > b.txt → > b.txt
    [System.IO.File]::Delete('a') → ::Delete()
    $a = [IO.File]; $a::Delete('b') → [IO.File]
    [IO.StreamWriter]'a' → [IO.StreamWriter]
    'a' -as $text → -as
    New-Object IO.StreamWriter a
    New-Object -ComObject WScript.Shell
    Add-Type 'class A {}' → Add-Type
    (Get-Process a).Kill() → .Kill()
    (Get-Process a).$text() → .$text()
    (Get-Item a).Replace('b', 'c') → .Replace()
    ([adsi]'WinNT://./a').Add('b') → .Add()
    [adsi]$a = 'WinNT://./a'; $a.Remove('b') → .Remove()
    (Get-Item a).IsReadOnly = $true
    $a = @{}; $a = Get-Item a; $a.Attributes = 0 → $a.Attributes
    $a = @{}; gi a -OutVariable a; $a.Attributes = 0 → $a.Attributes
    $a = [pscustomobject](Get-Item a); $a.Attributes = 0 → $a.Attributes
    $a, (Get-Item a).Attributes = 1, 0 → Attributes
    ${C:\a} = 1 → c:\a
    $function:ls = 'a' → function:ls
    $env:PATH = 'a' → env:path
    $PSDefaultParameterValues = @{} → PSDefaultParameterValues
    Set-Alias ls frob
    function Get-Date { 1 } → replaces Get-Date
    function kill { 1 }; kill 1 → replaces kill
    Clear-Frob; function Clear-Frob { 1 } → Clear-Frob
    function Clear-Frob { 1 }; icm -ComputerName a { Clear-Frob } → Clear-Frob
    function Clear-Frob { 1 }; Start-Job { Clear-Frob } → Clear-Frob
    & { begin { return; function Clear-Frob { 1 } } end { Clear-Frob } } → Clear-Frob
    $t = New-TemporaryFile; Start-Job { Remove-Item "$t/a" } → Remove-Item
    Get-GPOReport -ReportType Xml -All a.xml
    Get-Process | Export-Csv a.csv → Export-Csv
    & $text → $text
    . .\a.ps1 → a.ps1
    C:\Temp\whoami.exe
    iex 'ls' → Invoke-Expression
    Import-Module .\a.psm1
    #Requires -Modules Frob → Frob
    'using module @{'; frob; '}' → using module
    & "C:\Windows\System32\reg.exe" add HKLM\a → reg.exe
    sc stop a
    net user a $text
    ipconfig $text
    cmd /c "ver & del a" → cmd /c
    Start-Process whoami
    if ( → could not be reviewed
    net user a '' → net user a
    net user a,b → net user
    nbtstat -R
    netsh wlan show wlanreport
    ConvertFrom-String -TemplateFile a -UpdateTemplate
    Get-PSSession -ComputerName a | Remove-PSSession → Remove-PSSession
    (Get-Item a).Replace('b', '-') → .Replace()
    (Get-Item a).Replace('b', $null, '') → .Replace()
    [regex]::CompileToAssembly($a, 'b') → CompileToAssembly
    function Clear-Frob { 1 }; $a = { Clear-Frob }; Start-Job $a → Clear-Frob
    function Clear-Frob { 1 }; $a = 'Start-Job'; & $a { Clear-Frob } → $a
    function Clear-Frob { 1 }; Clear-Frob & → Clear-Frob
    $t = New-TemporaryFile; Remove-Item "$t/Windows" → Remove-Item
    $profile = New-TemporaryFile; 1 > $profile → > $profile
    [int]$a = 'query'; sc.exe $a stop b → sc.exe
    $a = 'query'; sc.exe $global:a stop b → sc.exe
    if ($text) { $env:name = 'Win32_Fan' }; Get-CimInstance $env:name → Get-CimInstance
    function Use-Sc($a) { sc.exe $a b }; Use-Sc query; Use-Sc stop → sc.exe
    function Use-Net($a) { ipconfig $a }; Use-Net /all; Use-Net -a -release → ipconfig
    function Use-Sc([Parameter(ValueFromPipeline)]$a) { sc.exe $a b }; Use-Sc query; 'stop' | Use-Sc → sc.exe
    $all = 'query', 'qc'; $all[0] = 'stop'; foreach ($a in $all) { sc.exe $a b } → sc.exe
    $a = @{ name = [adsi]'WinNT://./a' }; $a.name.Remove('WinNT://b') → .Remove()
    $a = [Collections.Stack]::new(); $a.Push([adsi]'WinNT://./a'); $a.Add('WinNT://b') → .Add()
    (Get-CimInstance MSFT_iSCSITarget).Connect() → .Connect()
    (Get-Item a).MoveTo.Invoke('Members') → .Invoke()
    ([adsi]'WinNT://./a').Invoke('SetPassword', 'b') → .Invoke()
    Get-DnsServerStatistics -Clear
    Get-WindowsReservedStorageState -LogPath a
    dcdiag /c
    Get-ADUser -Filter * | Where-Object -Filter { frob } → frob
    function Get-ADGroup($Filter) { 1 | ? $Filter }; Get-ADGroup -Filter { frob } → frob
    1 | Get-CimInstance Win32_Fan -Filter { frob } → frob
    1 | Get-ADUser -Filter { frob } → frob
    $a = New-Object -ArgumentList hashtable -TypeName IO.FileInfo; $a.Attributes = 0 → $a.Attributes
    $a = New-Object -ArgumentList Schedule.Service -TypeName adsi; $a.Add('b') → .Add()
    $a = New-Object hashtable -TypeName IO.FileInfo; $a.Attributes = 0 → $a.Attributes
    function Set-Alias { Clear-Frob }; Get-InstalledModule; function Clear-Frob { 1 } → replaces Set-Alias
    function Microsoft.PowerShell.Utility\Out-String { 1 }; 1 | Format-Table → a function that replaces
    function whoami { Get-Item a }; (whoami).Replace('b', 'c') → .Replace()
    function f { 1 }; function g { f }; g; function f { Clear-Frob }; g; function Clear-Frob { 1 } → Clear-Frob
    if (1) { function Get-VMa { Clear-Frob } }; Get-VMa; function Clear-Frob { 1 } → Clear-Frob
    [A]::B(); function Clear-Frob { 1 }; class A { static B() { Clear-Frob } } → Clear-Frob
    [A]::new(); function Clear-Frob { 1 }; class A { $b = (Clear-Frob) } → Clear-Frob
    1 / 0; function Clear-Frob { 1 }; trap { Clear-Frob } → Clear-Frob
    begin { function Clear-Frob { 1 } } dynamicparam { Clear-Frob } → Clear-Frob
    begin { throw; function Clear-Frob { 1 } } clean { Clear-Frob } → Clear-Frob
    dcdiag /test:CutoffServers
    wmic product get name
    cmd /c wmic path Win32_Product get name → Win32_Product
    wmic path ('Win32_' + 'Product') get name → wmic
    wmic path $text get name → wmic
    """,
    POWERSHELL: r"""
    sc query a
    wget --mirror https://example.com
    Get-CimInstance -Query "select Name from Win32_Product where Name = '$text'" → Win32_Product
    $class = 'Win32_Product'; Get-WmiObject $class → Win32_Product
    Get-WmiObject $text → Win32_Product repairs
    Get-WmiObject ('Win32_' + 'Product') → Win32_Product repairs
    Get-CimInstance -KeyOnly "Win32_P$text" → Win32_Product repairs
    Get-CimInstance -Q "select * from $text" → Win32_Product repairs
    $p = @{ ClassName = 'Win32_Fan' }; $p.ClassName = $text; Get-CimInstance @p → Win32_Product repairs
    Get-WmiObject -List:$false $text → Win32_Product repairs
    Import-Csv a | Get-CimInstance → Win32_Product repairs
    Get-CimInstance CIM_Product → CIM_Product
    $block = (Get-Command a.ps1).ScriptBlock; 1 | Where-Object $block → ScriptBlock
    1 | Sort-Object ${function:mkdir} → function:mkdir
    """,
}


def reviews(shell, sources):
    head = "param($text)\n" if shell.is_powershell else "\n"
    return examine([tool(shell, head + source.replace("⏎", "\n"), Parameter("text")) for source in sources])


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


@pytest.mark.parametrize("shell", SHELLS)
def test_what_is_known_to_read_is_clean(shell):
    found = reviews(shell, lines(READING[shell]))
    assert [concern for each in found for concern in each.blockers + each.concerns] == []
    assert {(each.changes, each.suggested_risk) for each in found} == {(False, Risk.READ_ONLY)}


@pytest.mark.parametrize("shell", SHELLS)
def test_anything_else_is_a_concern_that_names_it(shell):
    cases = [line.split(" → ") for line in lines(UNKNOWN[shell])]
    found = reviews(shell, [case[0] for case in cases])
    unnamed = {
        case[0]: each.concerns
        for case, each in zip(cases, found, strict=True)
        if not any(case[-1] in concern for concern in each.concerns)
    }
    assert unnamed == {}
    assert all(each.changes and each.suggested_risk is not Risk.READ_ONLY for each in found)


@pytest.mark.parametrize("source", ['printf "%5d" "$text"', 'exit "$text"', "shift $text", "COLUMNS=$text"])
def test_zsh_calculates_in_more_places(source):
    assert "'text' reaches" in review(ZSH, source, Parameter("text"), risk=Risk.MEDIUM).concerns[0]


@needs.pwsh
def test_a_class_that_repairs_is_seen_at_the_end_of_a_long_query():
    [found] = reviews(PWSH, [f"Get-CimInstance -Query 'select {'Name, ' * 100}Vendor from Win32_Product'"])
    assert "Win32_Product" in found.concerns[0]


@pytest.mark.parametrize("setting", ["-e", "-euo pipefail", "-o errexit"])
def test_a_script_that_stops_at_errors_has_its_temporary_folder(setting):
    found = review(BASH, f'set {setting}\nt=$(mktemp -d)\ntrap \'rm -rf "$t"\' EXIT\nls > "$t/a"')
    assert (found.concerns, found.needs_trust) == ([], None)


# Scripts that have no concern, and after the arrow why an admin must still see a builder's, if one must.
ASSUMED = {
    BASH: r"""
    u=$(whoami); sudo -u $u echo frob → left one of its values empty
    : $((1 / 0)); a=echo⏎$a frob → left one of its values empty
    readonly b=1⏎b=2; a=echo⏎$a frob → left one of its values empty
    t=$(mktemp -d) || exit⏎trap 'rm -r "$t/etc"' EXIT⏎t=$(mktemp -d) || exit → left one of its values empty
    : $((1 / 0)); frob() { :; }⏎frob → keep a function from being defined
    total=$(cat a); n=$(free | awk 'NR == 1 { print $1 }'); echo $((n)) → hide a command
    sqlite3 /a.db 'select 1' → database
    bash -c "sqlite3 /a.db 'select 1'" → on line 2, it queries a database
    u=$(whoami); sudo -u "$u" echo frob; n=$(free | awk '/Mem/ { print $2 }'); echo $((n / 2))
    : $((1 / 0))⏎a=echo; b=ls⏎$a frob; $b
    """,
    PWSH: r"""
    $a = @{ name = Get-Item a }; $a.name.Replace('b', 'c') → called on a text
    $a = @{}; $p = @{ pv = 'a' }; Get-Item b @p | % { $a.Attributes = 0 } → splats
    $b = (Get-Command a.ps1).$text; 1 | Where-Object $b → another script's code
    Measure-Command (Get-Content $text) → another script's code
    [wmi]$text → class is not named
    Get-CimInstance Win32_Fan | Get-CimAssociatedInstance -ResultClassName $text → class is not named
    Test-Path "\\a\$text" → another computer
    $p = @{ Path = 'a' }; $p.Force = $true; Get-Item @p | ? Length -gt (Get-Random) | select Name, @{ e = { 1 } }
    """,
}


@pytest.mark.parametrize("shell", [BASH, pytest.param(PWSH, marks=needs.pwsh)])
def test_what_cannot_be_proved_needs_trust(shell):
    cases = [line.partition(" → ") for line in lines(ASSUMED[shell])]
    for (source, _, reason), found in zip(cases, reviews(shell, [case[0] for case in cases]), strict=True):
        assert found.concerns == [], source
        assert reason in (found.needs_trust or "") and bool(reason) == bool(found.needs_trust), source


@needs.pwsh
@pytest.mark.parametrize("arguments", ["'-', '/etc/hosts'", r"'/etc/hosts', '\'"])
def test_a_file_on_unix_can_be_replaced_with_arguments_that_look_like_a_texts(arguments):
    revision = tool(PWSH, f"(Get-Item a).Replace({arguments})")
    [found] = examine([replace(revision, body=replace(revision.script, platform=Platform.LINUX))])
    assert "called on a text" in found.needs_trust


@needs.pwsh
def test_a_callers_text_is_followed_into_functions_and_blocks():
    passed = {
        "function Use-Code($a, $b) { iex $a }; Use-Code $text": True,
        "function Use-Code { param($a, $b) iex $a }; Use-Code -a $text": True,
        "function Use-Code { iex $args[0] }; Use-Code $text": True,
        "function Use-Code([Parameter(ValueFromPipeline)]$a) { iex $a }; $text | Use-Code": True,
        "& { param($a) iex $a } $text": True,
        "Invoke-Command { param($a) iex $a } -ArgumentList $text": True,
        "$text | % { iex $_ }": True,
        "Start-Job { iex $using:text }": True,
        "function Use-Code($a, $b) { iex $a }; Use-Code -a ls -b $text": False,
        "$text | % { $_ }; 'ls' | % { iex $_ }": False,
    }
    found = examine(
        [tool(PWSH, f"param($text) {each}", Parameter("text"), risk=Risk.MEDIUM) for each in passed]
    )
    assert {source: bool(each.concerns) for source, each in zip(passed, found, strict=True)} == passed


def test_what_is_unknown_is_no_concern_at_a_higher_risk():
    assert review(BASH, "frobnicate --all; redis-cli FLUSHALL > a", risk=Risk.LOW).concerns == []


def test_an_option_is_named_even_at_the_end_of_a_long_call():
    [concern] = review(BASH, f"\ncurl -H 'A: {'a' * 200}' https://example.com -X DELETE").concerns
    assert concern.startswith("Line 2: 'curl … -X DELETE' is not known to only read")


def test_concerns_that_are_not_listed_are_counted():
    concerns = review(BASH, "\n".join(f"frob{number}" for number in range(25))).concerns
    assert concerns[-1] == "15 more things, from line 11 on, are not known to only read."


@pytest.mark.parametrize(
    ("limits", "is_clean"),
    [
        ({"type": ValueType.INTEGER}, True),
        ({"allowed": ("a", "b")}, True),
        ({"allowed": ("a", "-delete")}, False),
        ({"pattern": r"^\w[\w.-]*$"}, True),
        ({"pattern": r"[\w.-]+"}, False),
        ({"pattern": r"\w?[\w-]+"}, False),
        ({"pattern": r"\w[\w -]+"}, False),
    ],
)
def test_a_parameter_may_be_an_operand_if_it_cannot_be_an_option(limits, is_clean):
    assert (review(BASH, "find $text -type f", Parameter("text", **limits)).concerns == []) is is_clean


@pytest.mark.parametrize(
    ("pattern", "is_clean"),
    [("/.*", True), ("^/(var|opt)/.+$", True), ("/?.*", False), ("/a|.*", False), ("(?i)/a|.*", False)],
)
def test_a_pattern_that_fixes_the_start_rules_out_an_option(pattern, is_clean):
    concerns = review(BASH, 'find "$text" -type f', Parameter("text", pattern=pattern)).concerns
    assert ["""because '"$text"' could be any text""" in each for each in concerns] == [True] * (not is_clean)


# Each place where a command can stand, with {} for it.
PLACES = {
    BASH: r"""
    {}
    echo a⏎{}⏎echo b
    true && {}
    ls | {}
    ( {} ) 2>/dev/null
    if true; then :; else {}⏎fi
    while {}⏎do :; done
    for a in b; do {}⏎done
    case a in b) {}⏎;; esac
    unused() { {}⏎}
    a=$( {}⏎)
    echo "a $( {}⏎) b"
    echo "${a:-$( {}⏎)}"
    [[ -n $( {}⏎) ]]
    cat < <( {}⏎)
    """,
    PWSH: r"""
    {}
    'a'; {}; 'b'
    if ($a) { } else { {} }
    try { } finally { {} }
    foreach ($a in 1) { {} }
    switch (1) { 1 { {} } }
    function Unused { {} }
    function Unused($a = $({})) { }
    $a = @({})
    "a $({}) b"
    @{ a = $({}) }
    1 | ForEach-Object { {} }
    1 | Select-Object @{ e = { {} } }
    (1).ToString($({}))
    trap { {} }
    """,
}


@pytest.mark.parametrize("shell", [BASH, pytest.param(PWSH, marks=needs.pwsh)])
def test_an_unknown_command_is_named_wherever_it_stands(shell):
    chance = random.Random(1)
    scripts = []
    for _ in range(60):
        nested = "{}"
        for place in chance.choices(lines(PLACES[shell]), k=chance.randint(1, 4)):
            nested = nested.replace("{}", place)
        statements = [*chance.sample(lines(READING[shell]), 1), nested]
        scripts.append("⏎".join(chance.sample(statements, 2)))
    clean = reviews(shell, [script.replace("{}", "hostname") for script in scripts])
    assert [each.concerns for each in clean if each.concerns] == []
    changed = reviews(shell, [script.replace("{}", "frobnicate") for script in scripts])
    assert all("'frobnicate' is not known" in each.concerns[0] for each in changed)


def test_no_usage_takes_an_unknown_option_unless_it_takes_everything():
    usages = [usage for table in (UNIX, WINDOWS) for each in table.values() for usage in each]
    assert all(prefix.strip("-") for usage in usages for prefix in usage.prefixes)
    guarded = [name for name, each in UNIX.items() if not any(usage.rest == "**" for usage in each)]
    [found] = examine([tool(BASH, "\n".join(f"{name} --frobnicate a" for name in guarded))])
    assert found.concerns[-1].startswith(f"{len(guarded) - 10} more things")


def test_values_that_double_at_each_step_do_not_hold_up_the_review():
    doubling = "a0=a; a0=b\n" + "\n".join(f"a{n + 1}=$a{n}$a{n}" for n in range(200))
    nested = "let " + "$(let " * 25 + "1" + ")" * 25
    assert review(BASH, f"{doubling}\n{nested}\nsort $a200").changes


@pytest.mark.parametrize(
    ("shell", "source"),
    [
        (BASH, f'a="{"ls;" * 1000}"\n' + 'bash -c "$a"\n' * 1000),
        (BASH, f"read {' '.join(MANY_NAMES)} <<< ${'$'.join(MANY_NAMES)}"),
        (Shell.PYTHON, f"def execute(): {', '.join(MANY_NAMES)} = {', '.join(MANY_NAMES)}"),
    ],
    ids=["code", "read", "unpacking"],
)
def test_work_that_multiplies_is_cut_short(shell, source):
    found = review(shell, source)
    assert "combines too many values" in found.concerns[0]
    assert found.changes


@needs.pwsh
def test_the_examples_have_no_concerns():
    folders = [file.parent for file in (Path(__file__).parents[2] / "examples").glob("*/script.*")]
    found = examine([parse_definition(read_folder(folder)) for folder in folders])
    assert {tuple(each.concerns) for each in found} == {()}


def test_a_built_in_script_is_known_until_it_is_edited(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    library = [each for each in read_library() if isinstance(each.body, Script)]
    assert [each.concerns for each in examine(library) if each.concerns] == []
    by_id = {each.id: each for each in library}
    wifi, flush = by_id["windows.builtin.network.wifi"], by_id["linux.builtin.network.dns.flush"]
    edited = [
        replace(wifi, body=replace(wifi.script, source=f"{wifi.script.source}\n")),
        replace(wifi, parameters=(Parameter("text"),)),
        replace(flush, risk=Risk.READ_ONLY),
    ]
    assert all(each.concerns for each in examine(edited))
