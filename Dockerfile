FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY mpcnode mpcnode
COPY cli cli
RUN chmod -R a+rX . && python -m venv /opt/mpcnode && /opt/mpcnode/bin/pip install --no-cache-dir ".[postgres]"

FROM python:3.13-slim
COPY --from=build /opt/mpcnode /opt/mpcnode
COPY configs /configs
# The clone may have been made under umask 077, or with CRLF line ends.
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --create-home --uid 10001 mpc \
    && chmod -R a+rX /configs \
    && sed -i 's/\r$//' /configs/* \
    && install -d -o mpc -g mpc -m 700 /data /data/bank /data/shop /data/telco
USER 10001
ENV PATH=/opt/mpcnode/bin:$PATH MPCNODE_HOME=/data
WORKDIR /data
EXPOSE 7401
HEALTHCHECK --start-period=60s CMD ["mpc", "status"]
CMD ["mpcnode", "serve"]
