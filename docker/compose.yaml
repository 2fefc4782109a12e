name: flatserve

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

services:
  # For three of them: docker compose up --scale server=3
  server:
    <<: *confined
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      FLATSERVE_PATHS: /opt/flatserve/examples/digits.fb
      # For client commands under `docker compose exec`.
      FLATSERVE_TOKEN_FILE: /var/lib/flatserve/admin-token
    volumes:
      - store:/var/lib/flatserve
      - cache:/var/cache/flatserve
    tmpfs: [/tmp]
    init: true # as process 1, Python would miss a SIGTERM that came while it was importing
    stop_grace_period: 40s # longer than --drain-seconds

  nginx:
    <<: *confined
    image: nginx:1.30-alpine-slim
    user: "101:101" # the image's nginx
    entrypoint: [nginx, -e, stderr, -c, /etc/flatserve/nginx.conf]
    depends_on: [server] # so that it stops first
    ports:
      - 127.0.0.1:${FLATSERVE_PORT:-40123}:40123
      - 127.0.0.1:${FLATSERVE_HTTP_PORT:-8000}:8000
    volumes:
      - ./nginx:/etc/flatserve:ro,z
    tmpfs: ["/tmp:size=2g"] # holds large requests while they arrive
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/readyz"]
      interval: 5s
      timeout: 5s
      start_period: 5m
    stop_grace_period: 40s # longer than worker_shutdown_timeout

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=2GB
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    depends_on: [prometheus]
    environment:
      # Anyone who reaches the port may look, and there is no account to sign in to.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/flatserve.json
      # By default, each of these calls a host on the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000}:3000
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/flatserve.yaml:ro,z
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/flatserve.yaml:ro,z
      - ./grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]

volumes:
  store:
  cache:
  prometheus:
  grafana:
