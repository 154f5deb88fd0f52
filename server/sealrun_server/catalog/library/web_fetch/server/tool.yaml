title: Read a web page
kind: server
suffix: web_fetch
function: web_fetch
summary: Fetch a public web page and return its main text
risk: low
probe: true
reads_untrusted: true
description: The server fetches the page with no credentials or cookies, runs none of its scripts, and leaves out menus
  and footers. Plain text, JSON and XML come back as they are. `truncated` says whether there was more.
when_to_use: To read an article, release notes or a vendor's documentation at a known URL.
when_to_avoid: To see whether a device can reach a site use network.reach. It cannot search, sign in or read a PDF.
output_hint: "Read {{url}}"
tags: [url, article, documentation]
examples:
  - request: Summarise https://example.com/release-notes
    arguments: {url: "https://example.com/release-notes"}
  - request: What does the start of example.com/terms say?
    arguments: {url: "https://example.com/terms", max_characters: 2000}
parameters:
  - name: url
    description: An http:// or https:// address
    required: true
  - name: max_characters
    type: integer
    description: The most text to return
    default: 20000
    minimum: 1
    maximum: 100000
