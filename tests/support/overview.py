"""The console's counts of runs, read without a browser."""

import re
from collections import Counter

import httpx2


def on_overview(site, person):
    link = person.post("sign-in-links")["url"]
    with httpx2.Client(base_url=site.url, trust_env=False, headers={"Origin": site.url}) as browser:
        browser.post("/sign-in/link", json={"token": link.partition("#")[2]}).raise_for_status()
        page = browser.get("/").text
    found = re.findall(r'href="/runs\?status=(\w+)"><[^>]+>([\d,]+) ', page)
    return Counter({status: int(count) for status, count in found})
