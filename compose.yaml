# Hitherto with its own Postgres. See docs/operating.md#containers.
name: hitherto

services:
  hitherto:
    build: .
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      HITHERTO_DATABASE_URL: postgresql://hitherto@postgres/hitherto
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
      HITHERTO_PUBLIC_URL: ${HITHERTO_PUBLIC_URL:-http://127.0.0.1:1516}
      HITHERTO_BACKUP_DIRECTORY: /var/backups/hitherto
    ports:
      - 127.0.0.1:1516:1516
    volumes:
      - backups:/var/backups/hitherto

  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 1gb
    # A failed statement and its rejected row are user data, which must stay erasable, so they are not logged.
    command: postgres -c shared_buffers=512MB -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_USER: hitherto
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    healthcheck:
      # Over TCP, because the temporary server that initializes the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hitherto]
      interval: 5s
      retries: 20
    volumes:
      - postgres:/var/lib/postgresql

volumes:
  backups:
  postgres:
