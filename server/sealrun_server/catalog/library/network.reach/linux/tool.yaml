title: Test a host and port
platform: linux
suffix: network.reach
source: script.sh
summary: Check whether the device can open a TCP connection to a host and port
risk: low
probe: true
role: user
timeout: 90
description: Opens and closes a TCP connection from Bash. It tries up to two IPv4 and two IPv6 addresses, sends no
  data and uses no proxy.
when_to_use: Someone can't connect to a server, website, shared drive, database, mail server or remote desktop, or
  the connection times out or is refused. Tells whether a site is down, unreachable or blocked by a firewall from
  this device, where one would use ping, telnet or Test-NetConnection.
when_to_avoid: For ports open on the device itself use network.ports. For name resolution alone use
  network.dns.lookup, and where the web goes through a proxy, network.proxy.
output_hint: '{{target}} port {{port}}: **{{result}}**'
tags:
  - network
  - connectivity
  - ping
  - port
  - tcp
  - server
  - timeout
  - unreachable
examples:
  - request: Is portal.example.com down or is it just me?
    arguments:
      target: portal.example.com
  - request: Can't get to the shared drive on files01
    arguments:
      target: files01
      port: 445
  - request: Remote desktop to 192.0.2.20 keeps timing out
    arguments:
      target: 192.0.2.20
      port: 3389
      wait_seconds: 10
  - request: Can this box talk to the database?
    arguments:
      target: db.example.com
      port: 5432
parameters:
  - name: target
    description: A host name or IP address, without a scheme, port or brackets
    required: true
    pattern: ([A-Za-z0-9_][A-Za-z0-9_.-]{0,252}|[0-9A-Fa-f]{0,4}:[0-9A-Fa-f]{0,4}:[0-9A-Fa-f:.]{0,35})
  - name: port
    type: integer
    description: The TCP port
    default: 443
    minimum: 1
    maximum: 65535
  - name: wait_seconds
    type: integer
    description: How long to wait for each address
    default: 5
    minimum: 3
    maximum: 10
