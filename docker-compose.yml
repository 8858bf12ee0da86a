# docker compose up                      the service, Prometheus and Grafana
# docker compose --profile cluster up    also PostgreSQL, two replicas and a proxy
# docker compose exec skillhost skillhost-key api    prints a key; also admin, metrics, grafana
name: skillhost

x-unprivileged: &unprivileged
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  depends_on: &after-keys
    keys: { condition: service_completed_successfully }

x-forwarded-env: &forwarded-env
  SKILLHOST_API_KEY:
  SKILLHOST_ADMIN_KEY:
  SKILLHOST_SANDBOX:
  SKILLHOST_MODEL_URL:
  SKILLHOST_MODEL:
  SKILLHOST_MODEL_KEY:

services:
  # Generates the keys on first start, and gives each other service only the key that it needs.
  keys:
    <<: *unprivileged
    build: .
    restart: 'no'
    depends_on: {}
    network_mode: none
    healthcheck: { disable: true }
    entrypoint: [sh, -ec]
    command:
      - |
        skillhost-key api > /dev/null
        skillhost-key admin > /dev/null
        skillhost-key metrics > /handover/prometheus/key
        skillhost-key grafana > /handover/grafana/key
        skillhost-key postgres > /handover/postgres/key
    volumes:
      - keys:/data/keys
      - prometheus-key:/handover/prometheus
      - grafana-key:/handover/grafana
      - postgres-key:/handover/postgres

  skillhost:
    <<: *unprivileged
    build: .
    environment: *forwarded-env
    ports: ['127.0.0.1:8080:8080']
    # Longer than the service's drain timeout.
    stop_grace_period: 40s
    volumes:
      - ./skills:/skills:ro
      - data:/data
      - keys:/data/keys:ro

  prometheus:
    <<: *unprivileged
    image: prom/prometheus:v3.5.0
    ports: ['127.0.0.1:9090:9090']
    volumes:
      - ./ops/prometheus:/etc/prometheus:ro
      - prometheus-key:/run/skillhost:ro
      - prometheus:/prometheus

  grafana:
    <<: *unprivileged
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/skillhost/key
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/skillhost.json
      GF_ANALYTICS_REPORTING_ENABLED: 'false'
      GF_PLUGINS_PREINSTALL_DISABLED: 'true'
    ports: ['127.0.0.1:3000:3000']
    volumes:
      - ./ops/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./ops/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-key:/run/skillhost:ro
      - grafana:/var/lib/grafana

  postgres:
    <<: *unprivileged
    profiles: [cluster]
    image: postgres:17
    user: postgres
    environment:
      POSTGRES_USER: skillhost
      POSTGRES_PASSWORD_FILE: /run/skillhost/key
    tmpfs: [/tmp, '/var/run/postgresql:mode=1777']
    healthcheck:
      # Use TCP: the temporary server that initialises a new database listens only on a Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, skillhost]
      interval: 2s
      retries: 30
    volumes:
      - postgres-key:/run/skillhost:ro
      - postgres:/var/lib/postgresql/data

  replica:
    <<: *unprivileged
    profiles: [cluster]
    build: .
    deploy: { replicas: 2 }
    depends_on:
      <<: *after-keys
      postgres: { condition: service_healthy }
    environment:
      <<: *forwarded-env
      SKILLHOST_PUBLIC_URL: http://127.0.0.1:8081
      SKILLHOST_TRUST_PROXY: 'true'
    # Use the variable instead of --database-url to keep the password off the command line.
    entrypoint: [tini, --, sh, -ec]
    command:
      - SKILLHOST_DATABASE_URL="postgres://skillhost:$$(skillhost-key postgres)@postgres/skillhost" exec skillhost serve
    stop_grace_period: 40s
    volumes:
      - ./skills:/skills:ro
      - keys:/data/keys:ro

  proxy:
    <<: *unprivileged
    profiles: [cluster]
    image: nginxinc/nginx-unprivileged:1.28
    depends_on:
      replica: { condition: service_healthy }
    ports: ['127.0.0.1:8081:8080']
    volumes:
      - ./ops/proxy/skillhost.conf:/etc/nginx/conf.d/default.conf:ro

volumes:
  data:
  keys:
  prometheus:
  prometheus-key:
  grafana:
  grafana-key:
  postgres:
  postgres-key:
