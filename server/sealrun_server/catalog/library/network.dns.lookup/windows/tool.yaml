title: Look up a host name
platform: windows
suffix: network.dns.lookup
source: script.ps1
summary: Resolve a host name to its IP addresses as programs on the device would
risk: low
probe: true
role: user
timeout: 60
reads_untrusted: true
description: "Asks the system's resolver through Resolve-DnsName. The hosts file and the cache count, as they do for programs.
  An unknown name and a silent DNS server both give resolved: false."
when_to_use: A website, intranet or server name is not found, or the browser says DNS_PROBE_FINISHED_NXDOMAIN,
  ERR_NAME_NOT_RESOLVED or that it can't find the server. Also when something works by IP address but not by name,
  or to see where a domain points on this device, like nslookup or dig.
when_to_avoid: To see whether the server answers use network.reach. For the DNS servers in use, network.config; to
  drop old answers, network.dns.flush.
output_hint: 'Addresses found for {{name}}: **{{total}}**'
tags:
  - network
  - dns
  - nslookup
  - resolve
  - hostname
  - domain
  - website
examples:
  - request: Chrome says it can't find intranet.example.com
    arguments:
      name: intranet.example.com
  - request: What IP does mail.example.com resolve to?
    arguments:
      name: mail.example.com
  - request: The file server works by IP but not by name
    arguments:
      name: files01
  - request: Is DNS working on my laptop?
    arguments:
      name: example.com
parameters:
  - name: name
    description: A host name, such as intranet.example.com; not a URL or an IP address
    required: true
    pattern: ([0-9][0-9._-]{0,62})?[A-Za-z_][A-Za-z0-9_.-]{0,252}
