# Variables, the providers' keys among them, go in .env beside this file. See docs/deployment.md.
name: waypost

x-waypost: &waypost
  build: ..
  command: [serve, --config, /etc/waypost/config.yaml]
  env_file: [{path: .env, required: false}]
  environment:
    WAYPOST__SERVER__ADMIN_KEY: ${WAYPOST_ADMIN_KEY:?set it to a long random text}
    WAYPOST__STORE__DATABASE_URL: ${STORE_PASSWORD:+postgres://waypost:${STORE_PASSWORD}@postgres/waypost}
    WAYPOST__STORE__REDIS_URL: ${STORE_PASSWORD:+redis://:${STORE_PASSWORD}@redis}
  networks: {default: {aliases: [replicas]}}
  depends_on:
    postgres: {condition: service_healthy, required: false}
    redis: {condition: service_started, required: false}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than drain_delay (2 s), drain_timeout (25 s) and the final flushes (10 s) together.
  stop_grace_period: 45s
  restart: unless-stopped

services:
  waypost:
    <<: *waypost
    ports: ["127.0.0.1:4100:4100"]
    volumes: ["./config:/etc/waypost:ro", "home:/var/lib/waypost"]

  prometheus:
    image: prom/prometheus:v3.5.0
    # No port is published, because Prometheus has no login and holds key names and spend.
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    configs: [{source: metrics-token, target: /etc/prometheus/token}]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Grafana reads this only into a new database. It has no volume, so a changed password takes effect at `up`.
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-${WAYPOST_ADMIN_KEY}}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/reliability.json
    volumes:
      - ../dashboards/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana:/etc/grafana/dashboards:ro
    restart: unless-stopped

  waypost-2:
    <<: *waypost
    profiles: [replicas]
    # The stores are required here, because without them this replica would enforce its own separate limits.
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    ports: ["127.0.0.1:4101:4100"]
    volumes: ["./config:/etc/waypost:ro", "home-2:/var/lib/waypost"]

  redis:
    image: redis:7-alpine
    profiles: [replicas]
    user: redis
    environment: {PASSWORD: "${STORE_PASSWORD:-}"}
    command: [sh, -c, 'exec redis-server --save "" --requirepass "$${PASSWORD:?set STORE_PASSWORD}"']
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    profiles: [replicas]
    # PostgreSQL refuses to initialize with an empty password.
    environment: {POSTGRES_USER: waypost, POSTGRES_PASSWORD: "${STORE_PASSWORD:-}"}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, waypost], interval: 3s, retries: 20}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped

configs:
  # Without the metrics token or the admin key, /metrics leaves out the keys and their spending.
  metrics-token: {content: "${WAYPOST__SERVER__METRICS_TOKEN:-${WAYPOST_ADMIN_KEY}}"}

volumes: {home: {}, home-2: {}, prometheus: {}, postgres: {}}
