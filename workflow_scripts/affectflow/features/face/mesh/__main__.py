"""Download the face mesh's networks, unless they are cached, and print their directory."""

import sys

from affectflow.config.views import MeshView
from affectflow.errors import ERROR_PREFIX, InputError
from affectflow.features.face.mesh.weights import fetch_weights

if __name__ == "__main__":
    try:
        print(fetch_weights(MeshView()))
    except InputError as error:
        sys.exit(f"{ERROR_PREFIX}{error}")
