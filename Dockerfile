FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/hitherto/venv && /opt/hitherto/venv/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.14-slim
ENV PATH=/opt/hitherto/venv/bin:$PATH \
    HITHERTO_CACHE=/opt/hitherto/cache \
    HITHERTO_HOME=/var/lib/hitherto \
    HITHERTO_HOST=0.0.0.0
# For the git connector.
RUN apt-get update && apt-get install -y --no-install-recommends git && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --create-home hitherto \
    && install -d -o hitherto -g hitherto /opt/hitherto/cache /var/lib/hitherto /var/backups/hitherto
COPY --from=build /opt/hitherto/venv /opt/hitherto/venv
USER 10001
WORKDIR /home/hitherto
# The models, and the Postgres programs that `backup` and `restore` need even with an external database.
RUN hitherto download
EXPOSE 1516
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:1516/healthz', timeout=20)"]
ENTRYPOINT ["hitherto"]
CMD ["serve"]
