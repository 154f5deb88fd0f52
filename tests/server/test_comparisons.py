"""An answer is right, or says why it cannot be given."""

import json
import random
from types import SimpleNamespace

import pytest

from sealrun_server.catalog import templates
from sealrun_server.catalog.listings import Outputs, with_doubts
from sealrun_server.expressions import Expression, Fields, Unknown
from sealrun_shared.errors import Invalid, SealrunError
from sealrun_shared.tool import Parameter
from tests.server.test_flows import TEXT, run, step
from tests.support.flows import publish_flow

ADAPTERS = [{"name": "a", "up": True, "ips": ["192.0.2.2/24"]}, {"name": "b", "up": False, "ips": []}]
DISKS = [{"name": "D"}, {"name": "C", "enc": True}]


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("0.75", "x < 0.8", True),
        ("9.25", "x > 9.4", False),
        ("9.25", "x > `9.4`", False),
        ("9.25", "x > '9.4'", "a decimal or a version"),
        ("9.25", "x < '120.0'", True),
        ("9.25", "x > 'v9.4'", True),
        ("9.25", "free_gb > '9.4'", False),
        ("9.25", "not_null(version, '0') > 9.4", True),
        (".75", "x < 0.8", True),
        ("10.0.0.1:80", "x == '10.0.0.1'", False),
        ("-3", "x < 2", True),
        (["9.5", "9.25"], "sort(x)", "decimals or versions"),
        (["9.5", "9.25"], "sort(free_gb)", ["9.25", "9.5"]),
        (["9.25", "9.5", "9.5.1"], "sort(x)", ["9.5", "9.5.1", "9.25"]),
        ("100%", "x > '90%'", True),
        ("100%", "x > 90", "a percentage"),
        ("100%", "x != '100'", "a percentage"),
        ("900M", "{os_disk: x}.os_disk > '10G'", False),
        ("900M", "x > '10G'", False),
        ("1.1T", "x > '10G'", True),
        ("1 TB", "x < '10 GB'", False),
        ("1010M", "x > '1G'", "1024"),
        (["1.1T", "0", "10G", "900M"], "sort(x)", ["0", "900M", "10G", "1.1T"]),
        (["5%", "N/A"], "max(x)", "mix"),
        ("12/31/2026", "x < '01/01/2027'", "local format"),
        ("31.12.2026", "x < '01.01.2027'", "local format"),
        (["Jan 5 2027", "Feb 1 2027"], "max(x)", "local format"),
        ("1,234", "x > 999", "local format"),
        ("2026-01-01T09:00:00+02:00", "x < '2026-01-01T08:00:00Z'", True),
        ("2026-01-01T09:00:00Z", "x <= '2026-01-01'", True),
        ("5m", "x > '2h'", False),
        ("3 days", "x > '10h30m'", True),
        ("100 Mbps", "x < '1 Gbps'", True),
        ("-45", "x < '-70'", False),
        ("-100 dBm", "x < '-70 dBm'", True),
        ("RSSI -45", "x < 'RSSI -70'", "no sure order"),
        ("31.12.26", "x < '01.01.27'", "no sure order"),
        ("31.12.26", "version < '01.01.27'", "may be dates"),
        ("31.12.26", "version < '1.1.27'", "may be dates"),
        ("12.2026", "version < '01.2027'", "may be dates"),
        (["31.12.26", "01.01.27"], "sort(version)", "may be dates"),
        ("31.12.26", "version > 'v01.01.27' && version > '30.11.25' && version != '01.01.27'", True),
        (["20.10.17", "19.03.15", "20.10.21"], "max(version) == '20.10.21'", True),
        ("3.9.18", "version < '3.10.12' && version > '1.8.7' && version < '24.04'", True),
        ("10.0.19045.1", "x > '10.0.9200.16' && version < '10.0.22000.1'", True),
        ("24.04", "version > '22.10'", True),
        ("1.100.200.255", "x > '999.999.999'", "local format"),
        ("10.0.0.1-10.0.0.9", "x == '10.0.0.1'", False),
        ("1.2.11", "x < 'v1.2.13' && version < '1.2.13'", True),
        ("1909", "x < '22H2' && version < '20H2'", True),
        ("22H2", "x > 2004 && version > 2004", True),
        ("2009", "x < '22H2'", "Windows release"),
        (["22H2", "1909", "20H2", "2004"], "sort(x)", ["1909", "2004", "20H2", "22H2"]),
        (["high", "low"], "max(x)", "alphabet"),
        (50, "free_gb < '100 GB'", "plain number"),
        ("95%", "x > 90", "as in '90%'"),
        ("2027-01-04T12:00:00Z", "x > '2027-01-04T12:00'", "without a zone"),
        ("False", "!x", "may mean no"),
        ("Falsch", "x && `true`", "may mean no"),
        ("Nein", "!x", "may mean no"),
        ("No.", "!x", "may mean no"),
        ("True", "x == true", "== 'True'"),
        (["192.0.2.2/24", "fe80::1%en0"], "contains(x, '192.0.2.2') && contains(x, 'FE80:0::1')", True),
        ("192.0.2.21/24", "x == '192.0.2.2' || x == '192.0.2.21/25'", False),
        ("192.0.2.7", "x == '192.0.2.0/24'", ">= '192.0.2.0' && FIELD <= '192.0.2.255'"),
        (["192.0.2.7/24"], "contains(x, '192.0.2.0/24')", "is in the network"),
        ("192.0.2.7/24", "contains(x, '192.0.2.0/24')", "contains(FIELD, '.') && FIELD >="),
        ("192.0.2.7", "contains('192.0.2.0/24', x)", "is in the network"),
        (
            ["10.1.2.7/24", "fe80::1/64"],
            "!x[?contains(@, '.') && @ >= '192.0.2.0' && @ <= '192.0.2.255']",
            True,
        ),
        (
            ["10.1.2.7", "fe80::1/64"],
            "!x[?contains(@, ':') && @ >= '2001:db8::' && @ <= '2001:db8::ff']",
            True,
        ),
        ("2001:db8::7/64", "x != '2001:db8::/32'", "is in the network"),
        ("2001:db8::7/64", "x >= '2001:db8::' && x <= '2001:db8:ffff:ffff:ffff:ffff:ffff:ffff'", True),
        ("192.0.2.7", "x == '192.0.3.0/24' || x == '0.0.0.0/0' || exact(x == '192.0.2.0/24')", False),
        ("192.0.2.128/25", "x == '192.0.2.0/24' || x == '::/1'", False),
        (ADAPTERS, "!x[].ips[?starts_with(@, '169.254.')]", "list of lists"),
        (ADAPTERS, "x[].ips[?@ == '10.9.9.9'] && `true`", "list of lists"),
        (ADAPTERS, "x[].ips[?@ == '10.9.9.9'] == `[]`", "list of lists"),
        (ADAPTERS, "length(x[].ips[?@ == '10.9.9.9']) > 0", "list of lists"),
        (ADAPTERS, "x[].ips[?@ == '192.0.2.2'] | length(@) == 2", "list of lists"),
        (ADAPTERS, "!x[?name == 'b'].ips", "list of lists"),
        (ADAPTERS, "!x[].ips[?@ == '10.9.9.9'][] && length(x[].ips[?@ == '192.0.2.2'][]) == 1", True),
        (ADAPTERS, "x[].ips[?@ == '192.0.2.2'] && length(x[].ips[?@ == '192.0.2.2']) > 0", True),
        (ADAPTERS, "!x[?name == 'b'].up", "may mean no"),
        (ADAPTERS, "!x[*].up", "may mean no"),
        (ADAPTERS, "!x[*].contains(ips, '10.9.9.9')", "may mean no"),
        (ADAPTERS, "length(map(&up, x)) == 2", "may mean no"),
        (ADAPTERS, "x[?name == 'a'].up && x[?!up] && (x[*].up | [?!@]) && x[?!up].name && `true`", True),
        (ADAPTERS, "exact(x[*].up) && exact(length(x[*].ips)) == 2 && length(x[*].[name, up]) == 2", True),
        (ADAPTERS, "length(to_array(x[].ips[?@ == '10.9.9.9'])) > 0", "list of lists"),
        (ADAPTERS, "length(not_null(x[].ips[?@ == '10.9.9.9'], `[]`)) > 0", "list of lists"),
        (ADAPTERS, "length(x[].ips[?@ == '10.9.9.9'] || `[]`) > 0", "list of lists"),
        (ADAPTERS, "x[*].up | reverse(@) | [:2] | !@", "may mean no"),
        (ADAPTERS, "(exact(x[*].ips) | length(@) == 2) && (x[*].[name, up] | length(@) == 2)", True),
        (ADAPTERS, "(x[*].up | [?!@] | length(@) == 1) && length(x[*].[name, up][]) == 4", True),
        ([[1, 2], [3, 4]], "to_array(x) | length(@) == 2", True),
        ([{"state": "Stopped"}], "!sort(x[*].state)", "may mean no"),
        ([{"state": "Stopped"}], "!x[*].state", "may mean no"),
        ([False, False], "!x", "may mean no"),
        ([[], []], "!x", "list of lists"),
        ([[], [0]], "length(x) == 2 && length(x[1]) == 1 && !(!x[1])", True),
        ("1:2.39.5-0+deb12u3", "starts_with(x, '2.39')", "epoch"),
        ("1:2.39.5-0+deb12u3", "starts_with(x, '2.40') || starts_with(x, '39')", False),
        ("02:fc:00:00:00:01", "starts_with(x, '02-FC-00')", "another separator"),
        (["Google Chrome"], "contains(x, 'Chrome')", "whole item"),
        (["10.255.255.53"], "contains(x, '10.255.')", "whole item"),
        (["Google Chrome", "Chrome"], "contains(x, 'Chrome')", True),
        (["Google Chrome", "10.0.0.10"], "exact(contains(x, 'Chrome')) || contains(x, '10.0.0.1')", False),
        ("Google Chrome", "x == '*Chrome*'", "as a pattern"),
        ("Google Chrome", "x != '%chrome%'", "as a pattern"),
        ("Google Chrome", "contains(x, '^Google.*me$')", "as a pattern"),
        ("ok\nERROR 5", "contains(x, 'ERROR|FAIL')", "as a pattern"),
        ("Google Chrome", "x == 'Fire*' || x == '*' || contains(x, 'C$') || contains(x, 'e | e')", False),
        ("a*[b]|c", "x == 'a*[b]|c' && contains(x, '*[')", True),
        ("pc-01", "x == 'pc-0?'", "as a pattern"),
        ("sda", "x == 'sd[a-f]'", "as a pattern"),
        ("sda", "x == 'sd[!b]'", "as a pattern"),
        ("C", "x == '[CD]'", "as a pattern"),
        ("pc-01", "contains(x, '[0-9]')", "as a pattern"),
        ("sdg", "x == 'sd[a-f]' || x == 'pc-0?' || contains(x, '[0-9]')", False),
        (["[kworker/0]", "worker"], "x[?@ == '[kworker/0]' || contains(@, '[kworker/1]')]", ["[kworker/0]"]),
        (["http://a/b?c=1", "http://a/b?c=12"], "x[?@ == 'http://a/b?c=1']", ["http://a/b?c=1"]),
        ("Visual C 14 x64", "contains(x, 'C++') || contains(x, '(x64)') || contains(x, 'C.14')", False),
        ("KB5034", r"contains(x, 'KB\d{4}')", "as a pattern"),
        ("KB5034", r"contains(x, '^KB\D')", False),
        ("a.exe", r"contains(x, '\.exe$')", "as a pattern"),
        ("Zoom", "contains(x, '^(?!Microsoft)')", "as a pattern"),
        ("KB5034", "x == 'KB50%'", "as a pattern"),
        ("Google Chrome", "contains(x, 'Go_gle%')", "as a pattern"),
        ("Google Chrome", "x == 'Google (Chrome|Drive)'", "as a pattern"),
        ("Google Chrome", "x == '*Edge*|*Chrome*'", "as a pattern"),
        (["Google Chrome"], "contains(x, 'Edge|Chrome')", "as a pattern"),
        ("Chrome", f"contains(x, '{'Firefox|' * 55}Chrome')", "as a pattern"),
        ("2.39.5", "starts_with(x, '2.x.x')", "leave out the rest"),
        ("a\\bxc", "contains(x, 'a/b?c')", False),
        ("Google Chrome", "x == 'Google%'", "as a pattern"),
        ("Google Chrome", "contains(x, '(Edge|Chrome)')", "as a pattern"),
        ("Google Chrome", "contains(x, '^(Edge|Chrome)$') || x == '%Google'", False),
        ("1:2.39.5-0+deb12u3", "x == '2.39.*'", "leave out the rest"),
        ("2.39.5", "version != '2.39.x'", "leave out the rest"),
        ("2.39.5", "version == '2.3.x'", False),
        ("Users", "x == 'Users$'", False),
        ("2026-12-31T10:30:00Z", "contains(x, '10-30') || contains(x, '12:31')", False),
        ("/files/2026", "contains(x, '%20') || contains(x, '%s')", False),
        ("100%", "x == '10%'", False),
        ("Google Chrome 120", r"contains(x, '(?i)google\s+[Cc]hrome.+')", "as a pattern"),
        ("Google Chrome", "contains(x, '[ERROR]') || contains(x, '(?i)edge')", False),
        ("C:\\Users\\Ann", "starts_with(x, 'C:/Users')", "with backslashes"),
        ("2.39.5", "starts_with(x, 'v2.39')", "without the v"),
        ("1:2.39.5", "starts_with(x, 'v2.39')", "without the v"),
        ("OpenSSL 1.12.3", "contains(x, 'v2.3') || ends_with(x, 'v2.3') || ends_with(x, 'v1.12')", False),
        ("retry 1", "contains(x, '[11]')", False),
        ("Edge", "contains(x, '(?i)(chrome|edge)')", "as a pattern"),
        ({"home": "C:\\Users\\Ann"}, "contains(to_string(x), 'C:/Users')", "with backslashes"),
        ("CORP\\Alice", r"x != 'CORP\\Alice'", "single backslashes"),
        ("\\\\files\\home", r"x == '\\files\home' && !contains(x, '\\print')", True),
        ("x86_64", "x == 'AMD64'", "another name"),
        ("C:", "x == 'C'", "punctuation"),
        ("/", "x == '' || x == ':'", False),
        ("192.0.2.2/admin", "x == '192.0.2.2'", False),
        ("192.0.2.2/24\n192.0.2.3/24", "x == '192.0.2.2'", False),
        (["192.0.2.2/255.255.255.0", "fe80::1%7/64"], "x[0] == '192.0.2.2' && x[1] == 'fe80::1'", True),
        ("192.0.2.3", "{ip: x} | ip == '192.0.2' || ip == '192.0' || ip != '192.0.2.3/24'", False),
        ("192.0.2.3/24", "x >= '192.0.2.3' && x <= '192.0.2.20'", True),
        (["192.0.2.30", "192.0.2.4/24"], "sort(x)", ["192.0.2.4/24", "192.0.2.30"]),
        ("0:1a:2b:3c:4d:5e", "x == '00:1a:2b:3c:4d:5e'", True),
        ("fe80::1%7/64", "x == 'fe80::1%7' && x == 'fe80::1/64' && x != 'fe80::1%7/48'", True),
        ("fe80::1%7", "x == 'fe80::1%8' || x == 'fe80::1%8/128'", False),
        ("fe80::1%en0", "x == 'fe80::1%EN0'", "capitals"),
        ("192.0.2.2/24", "x == '192.0.2.2/255.255.255.0'", True),
        ("192.0.2.2", "x == '192.0.2.2/99'", False),
        (["192.0.2.2/24", "192.0.2.2"], "x[0] == x[1] && !exact(x[0] == x[1])", True),
        ("192.000.002.010", "{ip: x} | ip == '192.0.2.10' && ip > '192.0.2.9'", True),
        ("192.0.2.1-192.0.2.9", "{ip: x} | ip == '192.0.2.1'", False),
        ("192.0.2.1(Preferred)", "{ip: x} | ip == '192.0.2.1'", True),
        ("9.18.1.2", "{version_dns: x} | version_dns >= '9.16'", True),
        ({"user": "José", "path": "C:\\Users"}, "contains(to_string(x), 'José')", True),
        ({"user": "José", "path": "C:\\Users"}, "contains(to_string(x), 'C:\\Users')", True),
        ({"path": "C:\\Users"}, "to_string(x) | contains(@, 'C:\\Users')", True),
        ({"path": 'run "a b"'}, "contains(to_string(x), 'run \"a')", True),
        ({"path": "C:\\Users"}, "contains(to_string(x), 'c:\\users')", "capitals"),
        ("C:\\Users", "contains(to_string(x), 'c:\\users')", "capitals"),
        ('"Spooler"', "x == 'Spooler'", "punctuation"),
        ("02:fc:00:00:00:01", "x == '02-FC-00-00-00-01' && x != '02-FC-00-00-00-02'", True),
        ("12:00:00", "x < '7.00:00:00' && x > '11h'", True),
        ("a", "x == 'a' && 'yes' || 'no' | @ == 'yes'", True),
        ("Off\n", "x == 'Off' && ends_with(x, 'ff') && !exact(x == 'Off')", True),
        ("Off", "x == 'off'", "capitals"),
        ("On", "x != 'on'", "capitals"),
        ("On", "x == 'off'", False),
        ("Off", "lower(x) == 'off' && exact(x != 'off')", True),
        (["KB5034122"], "contains(x, 'kb5034122')", "capitals"),
        ("Google Chrome", "contains(x, 'chrome')", "capitals"),
        ("Google Chrome", "starts_with(x, 'chrome') || exact(contains(x, 'chrome'))", False),
        ("22H2", "x == '22h2'", True),
        ("5.15.0-91-generic", "x == '5.15.0-91' && x <= '5.15.0-91' && x < '5.15.0-101'", True),
        ("5.15.0-91-generic", "x == '5.15.0-9' || x == '5.15.0-91-aws'", False),
        ("5.15.0-91-generic", "x > '5.15.0-91'", "Write >="),
        ("5.14.0-362.8.1.el9_3.x86_64", "x == '5.14.0-362.8.1.el9_3'", True),
        ("1.8.4-2+deb12u2", "x > '1.8.4-2'", True),
        ("1.8.0_391", "version < '8u381'", "Java"),
        ("1.8.0_391", "version < 8", "Java"),
        ("1.8.0_391", "version > '1.8.0_91' && version < 11 && version >= '1.8'", True),
        ("10.0.22631.3296", "x < '22631.3000'", "Windows numbers"),
        ("10.0.22631.3296", "x >= 22000", "Windows numbers"),
        ("22631", "version >= '10.0.22000'", "Windows numbers"),
        ("10.0.22631", "x < '11'", "Windows numbers"),
        ("10.0.19045.4046", "x < '11' && x < '10.0.22000'", True),
        ("10.0.0.10", "contains(x, '10.0.0.1')", "longer number"),
        ("via 10.0.0.10 and 10.0.0.1.", "contains(x, '10.0.0.1') && contains(x, '10.0.0.')", True),
        (["KB5034441"], "contains(x, '5034441')", "another spelling"),
        (["KB5034441"], "contains(x, 'KB 5034441')", "another spelling"),
        (["KB5034441"], "contains(x, 'KB5034442')", False),
        ("CORP\\Carol", "x == 'Carol'", "without its domain"),
        ("carol@example.com", "x == 'Carol'", "without its domain"),
        ("CORP\\Caroline", "x == 'Carol'", False),
        ([22, 80], "contains(x, 22) && !contains([21, 23], x[0]) && 100 > x[1] && x[:1] == `[22]`", True),
        ("120.10.1", "120.2 < x && 121.0.0 > x", True),
        ([{"a": 1}], "x[?not_null(on, false) == False].a", [1]),
        ([], "x == [] && not_null(x[0], 0) == 0", True),
        ([1], "x != []", True),
        (1, "1 == 1 && 9 < 10 && 5 == '5'", True),
        (
            [1, 2],
            "[true, {a: 1, b: null}, [1.5], x[1:2], x[::2]]",
            [True, {"a": 1, "b": None}, [1.5], [2], [1]],
        ),
        (1, """[`"\\`"`, 'a`, 1 b', 'a\\\n, 1 b']""", ["`", "a`, 1 b", "a\\\n, 1 b"]),
        (DISKS, "x[?name == 'C'][0].name == 'C'", "| [0]"),
        (DISKS, "x[?name == 'Z'] != null", "an empty list"),
        (DISKS, "x[?name == 'Z'].name == null", "an empty list"),
        (DISKS, "x[?name == 'C'] != null && (x[?name == 'Z'] | [0]) == null", True),
        ([], "x != null", True),
        ({}, "x != null", "empty object"),
        ({}, "length(to_array(x)) == 0", True),
        ({"value": ["a", "b"], "Count": 2}, "length(to_array(x)) == 2 && contains(to_array(x), 'b')", True),
        ("17.2.1", "version < `17.10`", "becomes 17.1"),
        ("18.2.1", "version > `17.10` && version < 18.10", True),
        (DISKS, "x[?name == 'C'].name[0] == 'C'", "| [0]"),
        ("C:\\", 'x == `"C:\\\\"`', True),
        ("34.12:00:00", "x > '30 days' && x < '35 days'", True),
        ({"name": "C"}, "x[?name]", "to_array(x)"),
        ([], "x[*].version | [0] < '120'", "item of a list has no value"),
        (0, "!x", "may mean no"),
        ("False", "x || 'other' | @ == 'False'", True),
        ("10.0.0.9", "x < '10.0.0.10'", True),
        ("192.168.178.150", "x >= '192.168.178.100' && x < '192.168.178.200'", True),
        ("1.234.567.890", "x > '999.999.999'", "no sure order"),
        ("fe80::9", "x < 'fe80::10'", True),
        ("high", "x > 'low'", "alphabet"),
        (["pc-10", "pc-9"], "sort(x)", ["pc-9", "pc-10"]),
        (["1.0+dfsg-1", "2.0", "1.0-10", "1.0-2"], "sort(x)", ["1.0-2", "1.0-10", "1.0+dfsg-1", "2.0"]),
        (["1.0+dfsg-1", "1.0", "1.0-10"], "max(x) == '1.0+dfsg-1'", True),
        ("10.0.19045.4046", "x == '10.0.19045' && x <= '10.0.19045' && x >= '10.0.19045'", True),
        ("10.0.19045.4046", "x == '10.0.1904' || x < '10.0.19045'", False),
        ("120.0.6099.109", "x != '120' || x != 120", False),
        ("14.2", "version > '14'", "Write >="),
        ("15.0", "version > '14'", True),
        ("14.2", "version == '14.0'", False),
        ("14.10", "version >= '14.2'", True),
        ("7-Zip", "x == '7'", False),
        (True, "x != 'true'", "without quotes"),
        (5, "x != '5'", False),
        (4, "x == 'Running'", "cannot be compared"),
        ([22], "contains(x, '22')", True),
        (DISKS, "x[*].name == 'C'", "Use contains"),
        (DISKS, "!contains(x[*].enc, `false`)", "no field"),
        (DISKS, "x[?enc == false]", "no field"),
        (DISKS, "x[?enc != null].name", ["C"]),
        (DISKS, "x[?ecn] || `[]`", "no field"),
        (DISKS, "x[?enc] | [0]", "no field"),
        (DISKS[::-1], "x[?enc] | [0].name == 'C'", True),
        (DISKS, "length(x[*].{e: enc} | [?e != true]) > 0", "no field"),
    ],
)
def test_an_answer_is_right_or_gives_the_reason(value, text, expected):
    found = Expression(text, "where").value(Fields(x=value, version=value, free_gb=value)).value
    if isinstance(expected, str):
        assert isinstance(found, Unknown) and expected in found.reason
    else:
        assert found == expected


TOP = {"total": 191, "processes": [{"name": "a"}, {"name": "b"}]}
PARTIAL = {"partial": True, "measured_gb": 5, "total": 1, "folders": [{"size_gb": 5, "complete": False}]}
UPDATES = {"total": 1, "updates": [{"name": "a", "version": "1", "security": False, "needs_restart": None}]}
FIREWALL = {"state": "unknown", "firewalls": []}
PLAIN = {"system_volume": "unencrypted", "total": 0, "volumes": []}
PRINTERS = {"total": 1, "printers": [{"name": "a", "default": True, "state": "paused", "waiting_jobs": 0}]}
UPTIME = {
    "booted_at": "2027-01-01T00:00:00Z",
    "uptime_hours": 1,
    "restart_pending": None,
    "restart_reasons": [],
}


@pytest.mark.parametrize(
    ("suffix", "output", "text", "expected"),
    [
        ("process.top", TOP, "processes[?name == 'bash']", Unknown),
        ("process.top", TOP, "processes | [?name == 'a']", Unknown),
        ("process.top", TOP, "processes[*].name | contains(@, 'bash')", Unknown),
        ("process.top", TOP, "processes[*].nme", Unknown),
        ("process.top", TOP, "{a: processes, b: length(processes)}", Unknown),
        ("process.top", TOP, "processes[:2] | [?name == 'bash']", []),
        ("process.top", TOP, "processes", TOP["processes"]),
        ("process.top", TOP, "processes[:5].name", ["a", "b"]),
        ("process.top", TOP, "!exact(processes[?name == 'a'])", False),
        ("process.top", [TOP, None], "[?@ != null].processes", [TOP["processes"]]),
        ("process.top", [TOP], "[?total > 1].processes[] | [?name == 'bash']", Unknown),
        ("process.top", [TOP], "[?processes[?name == 'bash']].processes", Unknown),
        ("disk.largest", PARTIAL, "folders[?size_gb > 9]", Unknown),
        ("disk.largest", PARTIAL, "measured_gb < 9", Unknown),
        ("disk.largest", PARTIAL, "[measured_gb, measured_gb > 4, folders[*].size_gb]", [5, True, [5]]),
        ("security.encryption", {"total": 65, "volumes": []}, "volumes[?state == 'off']", Unknown),
        ("web_fetch", {"truncated": True, "text": "a"}, "contains(text, 'b')", Unknown),
        ("system.uptime", UPTIME, "restart_pending == true", Unknown),
        ("system.uptime", UPTIME, "!restart_pending", Unknown),
        (
            "system.uptime",
            UPTIME,
            "[restart_pending, restart_pending == null]",
            [None, True],
        ),
        ("process.top", TOP, "contains(to_string(@), 'zsh')", Unknown),
        ("process.top", TOP, "contains(to_string(@), '191')", True),
        ("printer.list", PRINTERS, "printers[?default].state | [0] == 'off'", Unknown),
        ("printer.list", PRINTERS, "printers[?default].state | [0] == 'paused'", True),
        ("security.firewall", FIREWALL, "state == 'off'", Unknown),
        ("security.firewall", FIREWALL, "state != 'on'", Unknown),
        ("security.firewall", FIREWALL, "contains(['off', 'unknown'], state)", True),
        ("security.firewall", FIREWALL, "state != 'unknown' && state != 'on'", False),
        ("security.firewall", FIREWALL, "[state]", ["unknown"]),
        ("security.encryption", PLAIN, "system_volume == 'off'", Unknown),
        ("security.encryption", PLAIN, "system_volume != 'on'", Unknown),
        ("security.encryption", PLAIN, "system_volume == 'unencrypted'", True),
        ("security.encryption", PLAIN, "lower(system_volume) == 'off'", Unknown),
        ("security.encryption", PLAIN, "contains(system_volume, 'crypt')", True),
        ("security.firewall", FIREWALL, "lower(state) == 'unknown'", True),
        ("printer.list", PRINTERS, "contains(printers[*].state, 'stopped')", Unknown),
        ("printer.list", PRINTERS, "contains(printers[*].state, 'paused')", True),
        ("printer.list", PRINTERS, "contains(printers[*].state, 'error')", False),
        ("updates.pending", UPDATES, "updates[?needs_restart]", Unknown),
        ("updates.pending", UPDATES, "updates[?needs_restart != null && needs_restart]", []),
    ],
)
def test_what_a_built_in_leaves_open_is_not_judged(suffix, output, text, expected):
    root = Outputs(output=with_doubts(f"builtin.{suffix}", output))
    found = Expression(f"output | {text}", "fields").value(root).value
    assert isinstance(found, Unknown) if expected is Unknown else found == expected


@pytest.mark.parametrize(
    ("tool", "output", "text", "expected"),
    [
        ("linux.acme.uptime", UPTIME | {"added": 1}, "!restart_pending", Unknown),
        ("linux.acme.updates", UPDATES, "updates[?needs_restart != true]", Unknown),
        ("linux.acme.check", {"name": "a", "version": None}, "version != '1'", True),
        ("flow.acme.check", {"pending": None}, "!pending", Unknown),
        ("flow.acme.check", {"restart": {"pending": None}}, "!restart.pending", Unknown),
        ("flow.acme.check", {"all": [{"pending": None}]}, "all[?pending != true]", Unknown),
        ("flow.acme.check", {"a": {"b": None}}, "[a, keys(a), a.b == null]", [{"b": None}, ["b"], True]),
        ("flow.acme.check", [{"pending": None}], "[?pending != true]", Unknown),
        ("flow.acme.check", {"pending": None}, "[pending, pending == null]", [None, True]),
    ],
)
def test_a_built_ins_null_stays_open_in_a_clone_and_through_a_flow(tool, output, text, expected):
    found = Expression(f"output | {text}", "fields").value(Outputs(output=with_doubts(tool, output))).value
    assert isinstance(found, Unknown) if expected is Unknown else found == expected


@pytest.mark.parametrize(
    ("output", "count"),
    [("", 0), ("\n", 0), (None, 0), ("Spooler", 1), ({"a": 1, "b": 2}, 1), (["a", "b"], 2)],
)
def test_a_powershell_list_is_counted_rightly_or_not_at_all(output, count):
    def value(text):
        return Expression(text, "where").value(Fields(output=output)).value

    assert value("length(to_array(output))") == count
    if count == 1:
        for counted in ("output", "output || `[]`", "not_null(output, `[]`)", "[output][0]"):
            assert isinstance(value(f"length({counted}) > 1"), Unknown)
        assert (value("length(output) > 0"), value("exact(length(output))")) == (True, len(output))


@pytest.mark.parametrize(
    ("output", "text", "expected"),
    [
        ("WARNING: slow\n[1, 2, 3]", "length(to_array(output)) > 1", Unknown),
        ("Spooler\nBITS\n", "length(to_array(output)) == 1", Unknown),
        ("Spooler\nBITS\n", "exact(length(to_array(output))) == 1", True),
        ("Spooler\r\n", "length(to_array(output)) == 1", True),
        ({"output": "null"}, "length(to_array(output.output)) == 1 && length(output.output) > 0", True),
        ({"output": "[OK] done"}, "length(to_array(output.output)) == 1", True),
        ({"output": '"a"'}, "output | exact(to_array(output)[0] == output)", True),
        ("null", "{renamed: output} | length(to_array(renamed)) == 0", True),
        ("NULL", "length(to_array(lower(output))) == 0", True),
        ("\r\n", "length(output) > 0", Unknown),
        ("null\r\n", "length(output) > 0", Unknown),
        ("WARNING: slow\n[]\n", "length(output) > 0", Unknown),
        ("[OK] Spooler\n[OK] BITS\n", "length(output) > 0", True),
        ("Spooler", "length(output)", True),
        ({"name": "abc", "free": 0}, "output.{letters: length(name), free: free} | free > 0", Unknown),
    ],
)
def test_a_count_is_not_guessed(output, text, expected):
    found = Expression(text, "where").truth(Fields(output=output)).value
    assert isinstance(found, Unknown) if expected is Unknown else found is expected


@pytest.mark.parametrize(
    ("suffix", "output", "text"),
    [
        ("security.firewall", FIREWALL, "output.state | @ == 'off'"),
        ("printer.list", PRINTERS, "contains(output.printers[*].state, 'off')"),
        ("printer.list", PRINTERS, "output.printers[*].state | [0] == 'off'"),
        ("printer.list", PRINTERS, "output.printers[*].lower(state) | [0] == 'off'"),
        ("printer.list", PRINTERS, "output.printers[*].state | [?@ == 'off']"),
        ("printer.list", PRINTERS, "output.printers[*].state | contains(@, 'off')"),
    ],
)
def test_a_built_ins_word_is_checked_however_it_is_reached(suffix, output, text):
    root = Outputs(output=with_doubts(f"builtin.{suffix}", output))
    assert isinstance(Expression(text, "fields").value(root).value, Unknown)


def test_a_field_is_shown_as_it_is_although_it_is_also_tested():
    root = Outputs(output=with_doubts("builtin.security.firewall", FIREWALL))
    found = Expression("output.{state: state, is_on: state == 'on'}", "fields").value(root).value
    assert found.known == {"state": "unknown", "is_on": None}


def test_half_a_comparison_in_a_template_is_found_before_anything_runs():
    [fault] = templates.read_templates({"loop": "{{steps.a.output[?name == 'a' || 'b']}}"}, ["loop"])
    assert "tests nothing" in fault


@pytest.mark.parametrize(
    ("output", "items"),
    [
        ('"Spooler"\r\n', ["Spooler"]),
        ("null", []),
        ("Spooler\nW32Time", None),
        ('WARNING: slow\n[{"a": 1}, {"a": 2}]', None),
        ('[{"a": 1}, {"a"', None),
    ],
)
def test_text_is_one_item_only_where_it_cannot_be_several(output, items):
    for text in ("to_array(output)", "to_array(output || `[]`)"):
        found = Expression(text, "fields").value(Fields(output=output)).value
        assert isinstance(found, Unknown) if items is None else found == items
    root = Fields(steps={"a": None, "b": {"output": output}})
    found = Expression("to_array(steps.a.output || steps.b.output)", "fields").value(root).value
    assert isinstance(found, Unknown) if items is None else found == items


@pytest.mark.parametrize(
    "text",
    [
        "x == 'a' || ['b']",
        "x == 'a' || lower('B')",
        "x != ('a' && 'b')",
        "x == 'a' || 'b'",
        "x == ('a' || 'b')",
        "'x < 10'",
        "x[?n == 'a' || 'b']",
        "x && !(x == 'a' || `2`)",
    ],
)
def test_half_a_comparison_is_an_error(text):
    with pytest.raises(Invalid, match="tests nothing"):
        Expression(text, "where").truth(Fields(x="a"))


def test_a_condition_takes_no_branch_on_what_a_step_did_not_say():
    steps = {"again": None, "b": {"output": None}, "each": {"output": [None]}, "c": {"output": "False\n"}}
    root = Fields(steps=steps)
    for unjudged in ("again.output.ok != false", "b.output.ok != false", "each.output[?!ok]", "c.output"):
        with pytest.raises(Invalid, match="cannot be judged"):
            templates.first_true([f"steps.{unjudged}"], root)
    guarded = ["steps.again != null && steps.again.output.ok", "steps.again.output != null", "!steps.again"]
    assert templates.first_true(guarded, root) == 3


@pytest.mark.parametrize("text", ["device == 'PC-A'", "device != 'pc-q'", "starts_with(device, 'PC')"])
def test_a_device_that_the_run_lacks_is_an_error(text):
    Expression("device == 'pc-a' || starts_with(device, 'lab')", "where").check_devices(["pc-a"])
    with pytest.raises(Invalid, match="pc-a"):
        Expression(text, "where").check_devices(["pc-a"])


def test_a_flows_output_has_gaps_only_for_what_was_skipped():
    output = {"items": [{"s": 1}, {}], "free": None}
    root = Fields(input={}, steps={"c": {"output": output}, "skipped": None, "b": {"case": 1}})
    for template, cause in {
        "{{steps.c.output.items[?s > 0].s}}": r"LIST\[\?FIELD != null\]",
        "{{steps.c.output.items[?s > 0] || `[]`}}": r"LIST\[\?FIELD != null\]",
        "{{steps.c.output.fre}}": "nearest fields are: free",
        "{{steps.c.output.free}} GB free": "has no value",
    }.items():
        with pytest.raises(Invalid, match=cause):
            templates.fill(template, root, strict=False)
    kept = ["{{steps.skipped.output.n}}", "<{{steps.skipped.output.n}}>", "{{steps.b.case == 'otherwise'}}"]
    assert templates.fill(kept, root, strict=False) == [None, "<>", False]


@pytest.mark.posix
def test_a_sub_flow_hands_on_no_doubt_as_a_value(site, device):
    warns = site.publish("""printf 'WARN\\n{"ok":true}'""")
    sub = publish_flow(site, [step("c", warns)], output={"ok": "{{steps.c.output.ok}}"})
    branch = {"key": "b", "branch": [{"when": "steps.c.output.ok != true", "steps": []}]}
    result = run(site, publish_flow(site, [step("c", sub), branch]), device)
    assert result["status"] == "failed" and "not valid JSON" in result["message"]

    limit = [{"name": "limit", "type": "integer", "default": 1}]
    clone = site.publish("""echo '{"total": 2, "software": [1]}'""", parameters=limit)
    result = run(site, publish_flow(site, [step("c", clone)], output="{{steps.c.output.software}}"), device)
    assert result["status"] == "failed" and "only part" in result["message"]


def test_trying_a_text_as_a_pattern_is_kept_off_the_event_loop():
    assert Expression("x == 'Chrome 1.2'", "where").is_light
    assert not Expression("x == 'a[ab]{900}c'", "where").is_light


def test_any_mix_of_pattern_marks_finds_itself_and_is_no_match_for_other_text():
    marks = ["a", "(?i)", "|", "^", "$", ".+", "[aa]", "%", "(", ")", "/", "*", "[", "]", "?", "-", "{9}"]
    chance = random.Random(1)
    for _ in range(500):
        sought = "".join(chance.choices(marks, k=chance.randint(1, 4)))
        for test in (f"x == '{sought}'", f"contains(x, '{sought}')", f"contains([x], '{sought}')"):
            assert Expression(test, "where").truth(Fields(x=sought)).value is True
            assert Expression(test, "where").truth(Fields(x="zzz")).value is not True


def test_a_loops_outputs_are_whole_outputs():
    root = {"steps": {"each": {"output": ["null", '"Spooler"', ["a", "b"]], "failed": 0}}, "item": "null"}
    counts = "[map(&length(to_array(@)), steps.each.output), length(to_array(item))]"
    assert Expression(counts, "fields").value(root).value == [[0, 1, 2], 0]


SOFTWARE = [{"name": "vlc", "version": "3.0.20"}, {"name": "TeamViewer", "version": "15.9.4"}]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[?name == input.program].name", ["TeamViewer"]),
        ("[?input != null && name == input.program].name", ["TeamViewer"]),
        ("[?name == not_null(input.program, 'vlc')].name", ["TeamViewer"]),
        ("[?name == (input.other || 'vlc')].name", ["vlc"]),
        ("[?name == {{input.program}} && input.least > version].name", ["TeamViewer"]),
        ("[?input.major >= version].name", ["vlc", "TeamViewer"]),
        ("[?name == item].name", ["vlc"]),
        ("[?name == steps.b.output].name", ["vlc"]),
        (" | contains([*].name, input.program)", True),
        ("[:1].{name: name, least: input.least}", [{"name": "vlc", "least": "15.10.0"}]),
    ],
)
def test_a_flows_values_can_be_read_inside_a_filter(text, expected):
    given = {"program": "TeamViewer", "least": "15.10.0", "major": "15", "other": None}
    root = Fields(input=given, item="vlc", steps={"a": {"output": SOFTWARE}, "b": {"output": "vlc"}})
    assert templates.expression(f"steps.a.output{text}").value(root).value == expected


def test_a_field_with_one_of_a_flows_names_is_never_mistaken():
    def value(text, **names):
        root = Fields(input={}, steps={"a": {"output": [{"item": "pen", "input": "HDMI"}]}}, **names)
        return templates.expression(f"steps.a.output{text}").value(root).value

    assert value("[?item == 'pen' && input == 'HDMI'].item") == ["pen"]
    assert value("[?@.item == 'pen'].item", item="ink") == ["pen"]
    with pytest.raises(Invalid, match=r"write @\.item"):
        value("[?item == 'pen']", item="ink")


@pytest.mark.parametrize("text", ["length(item) > 2", "steps.done > 2"])
def test_a_name_that_does_not_exist_there_is_an_entrys_field(text):
    rows, body = [{"item": "pens", "steps": {"done": 3}}], f"{{{{input.rows[?{text}]}}}}"
    assert templates.unknown_inputs(SimpleNamespace(body=body), ["body"], [Parameter("rows")]) == []
    assert templates.fill(body, Fields(input={"rows": rows})) == rows


def test_a_flow_filters_by_its_input_and_its_item(site, device):
    listing = site.publish(f"echo '{json.dumps(SOFTWARE)}'")
    old = "{{steps.list.output[?name == item && version < input.least].name}}"
    say = site.publish('printf %s "$text"', parameters=TEXT)
    looped = {"key": "each", "loop": "{{input.names}}", "steps": [step("say", say, text=f"old: {old}")]}
    steps, inputs = [step("list", listing), looped], [{"name": "names", "type": "array"}]
    with pytest.raises(SealrunError, match=r"input\.least, which is not a parameter"):
        publish_flow(site, steps, parameters=inputs)
    with pytest.raises(SealrunError, match="drop the quotes"):
        publish_flow(site, steps[:1], parameters=inputs, output="{{steps.list.output == 'input.names'}}")
    flow = publish_flow(site, steps, parameters=[*inputs, {"name": "least"}], output="{{steps.each.output}}")
    done = run(site, flow, device, names=["vlc", "TeamViewer"], least="4.0.0")
    assert done["output"] == ['old: ["vlc"]', "old: []"]


@pytest.mark.parametrize(
    ("condition", "why"),
    [
        ("!contains(to_array(steps.a.output.patches), input.kb)", "input.kb was left out"),
        ("!steps.a.output.patches[?@ == input.kb]", "input.kb was left out"),
        ("!(steps.a.output.none[*] | [?lower(@) == lower(input.kb)])", "input.kb was left out"),
        ("!(steps.a.output.none[*] | [?@ == input.kb])", "input.kb was left out"),
        ("steps.a.output.patches[?input.kb == null || @ == input.kb]", None),
        ("input.kb != steps.a.output.patches[0]", "input.kb was left out"),
        ("length(to_array(steps.a.output.none)) == 0", "holds only null"),
        ("input.kb == null || contains(steps.a.output.patches, input.kb)", None),
        ("input.kb != 'KB1' && !contains(['KB1'], input.kb) && length(steps.a.output.none[*]) == 0", None),
    ],
)
def test_what_is_not_there_picks_no_branch(condition, why):
    root = Fields(input={"kb": None}, steps={"a": {"output": {"patches": ["KB1"], "none": [None]}}})
    if why:
        with pytest.raises(Invalid, match=why):
            templates.first_true([condition], root)
    else:
        assert templates.first_true([condition], root) == 1
