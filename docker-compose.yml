# Temporal on Postgres, its UI, Redis, turnkeep's database, one worker and the HTTP server. See docs/servers.md.
name: turnkeep

x-often: &often
  interval: 5s
  timeout: 5s
  retries: 24

x-database-url: &database-url postgresql://turnkeep:${TURNKEEP_DATABASE_PASSWORD:-turnkeep}@database/turnkeep

services:
  postgres:
    image: postgres:16-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *often
      # Over TCP: while it initialises, a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]

  temporal-schema:
    image: &admin-tools temporalio/admin-tools:1.31.0
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: *password
    entrypoint: [/bin/sh, -euc]
    command:
      - |
        migrate() {
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $$1"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        migrate temporal temporal
        migrate temporal_visibility visibility

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      BIND_ON_IP: 0.0.0.0
      DB: postgres12
      DB_PORT: "5432"
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/turnkeep.yaml
      POSTGRES_PWD: *password
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
    configs:
      - { source: temporal, target: /etc/temporal/turnkeep.yaml }
    ports:
      - 127.0.0.1:${TURNKEEP_TEMPORAL_PORT:-7233}:7233
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    image: *admin-tools
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [/bin/sh, -euc]
    command:
      # A count succeeds only once the namespace exists and the server's cache has it.
      - |
        for try in $$(seq 60); do
          temporal workflow count --namespace default && exit 0
          temporal operator namespace create --namespace default --retention 168h || true
          sleep 2
        done
        exit 1

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports:
      - 127.0.0.1:${TURNKEEP_UI_PORT:-8233}:8080
    healthcheck:
      <<: *often
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  redis:
    image: redis:8.8-alpine
    restart: unless-stopped
    # Redis holds the only copy of every session that is not archived.
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes:
      - redis:/data
    ports:
      - 127.0.0.1:${TURNKEEP_REDIS_PORT:-6379}:6379
    healthcheck:
      <<: *often
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  database:
    image: postgres:16-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnkeep
      POSTGRES_PASSWORD: ${TURNKEEP_DATABASE_PASSWORD:-turnkeep}
    volumes:
      - database:/var/lib/postgresql/data
    ports:
      - 127.0.0.1:${TURNKEEP_DATABASE_PORT:-5433}:5432
    healthcheck:
      <<: *often
      test: [CMD, pg_isready, --host=127.0.0.1, --username=turnkeep]

  worker:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 1m # time for running tools to finish
    depends_on:
      database: { condition: service_healthy }
      redis: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TURNKEEP_REDIS_URL: redis://redis:6379/0
      TURNKEEP_DATABASE_URL: *database-url
      # Passed on from your shell, where set.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      TURNKEEP_APP:
      TURNKEEP_ARCHIVE_AFTER:
      TURNKEEP_MODEL:
    healthcheck:
      test: [CMD, turnkeep, doctor]
      interval: 15s
      timeout: 15s
      start_period: 30s

  server:
    build: .
    # The container's own interfaces. The port is published on loopback only.
    command: [turnkeep, serve, --host, 0.0.0.0, --port, "8420"]
    restart: unless-stopped
    init: true
    depends_on:
      database: { condition: service_healthy }
      redis: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TURNKEEP_REDIS_URL: redis://redis:6379/0
      TURNKEEP_DATABASE_URL: *database-url
      TURNKEEP_APP:
      TURNKEEP_JWT_AUDIENCE:
      TURNKEEP_JWT_ISSUER:
      TURNKEEP_JWT_JWKS_URL:
      TURNKEEP_JWT_NAME_CLAIM:
      TURNKEEP_JWT_PREFIX_CLAIM:
      TURNKEEP_JWT_ROLES_CLAIM:
      TURNKEEP_OIDC_CLIENT_ID:
      TURNKEEP_OIDC_CLIENT_SECRET:
      TURNKEEP_OIDC_ISSUER:
      TURNKEEP_OIDC_SCOPES:
      TURNKEEP_OIDC_TTL:
    ports:
      - 127.0.0.1:${TURNKEEP_HTTP_PORT:-8420}:8420
    healthcheck:
      <<: *often
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8420/healthz", timeout=4)

configs:
  temporal:
    content: |
      system.enableActivityEagerExecution: [{ value: true }]
      system.enableEagerWorkflowStart: [{ value: true }]
      history.transferProcessorMaxPollRPS: [{ value: 10000 }]

volumes:
  database:
  postgres:
  redis:
