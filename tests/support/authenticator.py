"""A passkey in software, for tests that need one without a browser. It follows WebAuthn level 2, section 6.1."""

import hashlib
import json
import secrets
from urllib.parse import urlsplit

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from webauthn.helpers import bytes_to_base64url as encoded
from webauthn.helpers import encode_cbor

_PRESENT_AND_VERIFIED, _WITH_CREDENTIAL = 0x05, 0x40


class Authenticator:
    def __init__(self, url):
        self._origin, self._key, self._id = url, Ed25519PrivateKey.generate(), secrets.token_bytes(16)

    def add(self, console, name="Laptop"):
        options = console.post("/challenges/new-passkey", json={"name": name}).raise_for_status().json()
        self._user = options["user"]["id"]
        cose_key = encode_cbor({1: 1, 3: -8, -1: 6, -2: self._key.public_key().public_bytes_raw()})
        attested = bytes(16) + len(self._id).to_bytes(2) + self._id + cose_key
        made = {"fmt": "none", "attStmt": {}, "authData": self._data(_WITH_CREDENTIAL) + attested}
        answer = self._answer(
            self._client_data("create", options), attestationObject=encoded(encode_cbor(made))
        )
        console.post("/account/passkeys", json={"name": name, "passkey": answer}).raise_for_status()
        return self

    def sign_in(self, http):
        options = http.post("/challenges/sign-in", json={}).raise_for_status().json()
        return http.post("/sign-in/passkey", json={"passkey": self._assertion(options)})

    def confirmed(self, console, method, path, body=None):
        """That request, with a touch."""
        content = b"" if body is None else json.dumps(body).encode()
        change = {"method": method, "path": path, "body_sha256": hashlib.sha256(content).hexdigest()}
        options = console.post("/challenges/change", json=change).raise_for_status().json()
        headers = {"X-Passkey": self._assertion(options), "Content-Type": "application/json"}
        return console.request(method, path, content=content, headers=headers)

    def _assertion(self, options):
        client_data, data = self._client_data("get", options), self._data()
        signature = self._key.sign(data + hashlib.sha256(client_data).digest())
        return self._answer(
            client_data, authenticatorData=encoded(data), signature=encoded(signature), userHandle=self._user
        )

    def _data(self, flags=0):
        site = hashlib.sha256(urlsplit(self._origin).hostname.encode()).digest()
        return site + bytes([_PRESENT_AND_VERIFIED | flags]) + bytes(4)

    def _client_data(self, action, options):
        asked = {"type": f"webauthn.{action}", "challenge": options["challenge"], "origin": self._origin}
        return json.dumps(asked).encode()

    def _answer(self, client_data, **response):
        named = {"id": encoded(self._id), "rawId": encoded(self._id), "type": "public-key"}
        return json.dumps(named | {"response": response | {"clientDataJSON": encoded(client_data)}})
