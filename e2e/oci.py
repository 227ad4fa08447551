"""An image's settings as an OCI archive, with a placeholder for its files.

Under emulation, containerd takes minutes to hash and unpack a layer. So the files go onto the guest's disk as
they are, and node/start.sh moves them to where containerd has unpacked the placeholder.
"""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping

from e2e.image import ENVIRONMENT, Image
from trimtab.fields.objects import Object

_TYPE = "application/vnd.oci.image"


def archive(image: Image, placeholder: str) -> bytes:
    files: dict[str, bytes] = {}

    def blob(media_type: str, content: bytes) -> Object:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": f"{_TYPE}.{media_type}", "digest": f"sha256:{digest}", "size": len(content)}

    layer = blob("layer.v1.tar", _tar({placeholder: b""}))
    environment = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    config = _json(
        architecture="amd64",
        os="linux",
        config={"Entrypoint": image.entrypoint, "User": image.user, "Env": environment},
        rootfs={"type": "layers", "diff_ids": [layer["digest"]]},
    )
    manifest = _json(schemaVersion=2, config=blob("config.v1+json", config), layers=[layer])
    named = blob("manifest.v1+json", manifest) | {"annotations": {"io.containerd.image.name": image.name}}
    files["index.json"] = _json(schemaVersion=2, manifests=[named])
    files["oci-layout"] = _json(imageLayoutVersion="1.0.0")
    return _tar(files)


def _json(**fields: object) -> bytes:
    return json.dumps(fields).encode()


def _tar(files: Mapping[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
