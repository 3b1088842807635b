# Any glibc image with Python 3.11 or later, and its venv module, will do.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
# More packages for plugins to import, or packages of plugins.
ARG PACKAGES=""
WORKDIR /src
RUN python3 -m venv /opt/berth
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY scheduler scheduler
# pip compiles the bytecode now, which a read-only root could not keep later.
RUN /opt/berth/bin/pip install --no-cache-dir --constraint constraints.txt ".[devices]" ${PACKAGES} \
    && /opt/berth/bin/pip uninstall --yes pip

FROM ${BASE}
COPY --from=build /opt/berth /opt/berth
ENV PATH=/opt/berth/bin:$PATH
USER 65532:65532
EXPOSE 10251
ENTRYPOINT ["berth"]
CMD ["run", "--listen=:10251"]
