# From the top of the repository: docker build --file deploy/Dockerfile --tag trimtab:0.1.0 .

# The full image has `strip`, and a compiler for a processor that a dependency has no wheel for.
FROM python:3.11 AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY shared shared
COPY webhook webhook
COPY controller controller
COPY cli cli
COPY deploy deploy
# Python cannot keep bytecode on a read-only file system, so it is compiled now. Unchecked, it stays valid
# under a builder that resets the files' times.
# Of the kubernetes package the programs use only the login. Its generated APIs and models would add 120 MB.
RUN python -m venv --without-pip /opt/trimtab \
    && python -m pip --python /opt/trimtab/bin/python install --no-cache-dir --no-compile --constraint constraints.txt . \
    && (cd /opt/trimtab/lib/*/site-packages/kubernetes && rm -r aio client/api/*_api.py client/models/*v[0-9]*.py) \
    && find /opt/trimtab -name '*.cpython-*.so' -exec strip --strip-debug {} + \
    && python -m compileall -q -f --invalidation-mode unchecked-hash /opt/trimtab/lib

FROM python:3.11-slim
# The base image leaves out the standard library's bytecode, and compiling it doubles the cost of a start.
RUN python -m compileall -q -f --invalidation-mode unchecked-hash -x site-packages \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/trimtab /opt/trimtab
# A number, so that the kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/opt/trimtab/bin/trimtab"]
