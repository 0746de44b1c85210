# From the project's root: docker build -f deploy/Dockerfile -t sqlweir:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY policy/sqlweir_policy policy/sqlweir_policy
COPY proxy/sqlweir_proxy proxy/sqlweir_proxy
RUN python -m venv /opt/sqlweir \
    && /opt/sqlweir/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.11-slim-bookworm
RUN groupadd --gid 10001 sqlweir \
    && useradd --uid 10001 --gid 10001 --no-log-init --no-create-home --shell /usr/sbin/nologin sqlweir \
    && install --directory --owner 10001 --group 10001 --mode 0700 /var/lib/sqlweir /var/log/sqlweir
COPY --from=build /opt/sqlweir /opt/sqlweir
ENV PATH=/opt/sqlweir/bin:$PATH
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Mount the folder with sqlweir.toml here, where every command finds it.
WORKDIR /etc/sqlweir
EXPOSE 6033 6080 6081
ENTRYPOINT ["sqlweir"]
CMD ["serve"]
