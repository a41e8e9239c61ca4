# rxhashd, Prometheus and Grafana on one machine. Every port is published on loopback only.
#   docker compose -f deploy/compose/compose.yaml up --build
# For GPUs, add -f deploy/compose/compose.cuda.yaml before "up".
# To keep a node's keys warm, set MONEROD_URL and add --profile follow there too.
name: rxhash

services:
  rxhashd:
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
      target: cpu
    # Replace --allow-insecure with TLS and tokens before you publish the port any wider.
    command: [--allow-insecure, --log-format=json]
    # gRPC, and the status page at http://127.0.0.1:39095/status
    ports: ["127.0.0.1:39094:39094", "127.0.0.1:39095:39095"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    restart: unless-stopped

  follow:
    profiles: [follow]
    build:
      context: ../..
      dockerfile: deploy/docker/Dockerfile
      target: cpu
    entrypoint: [rxhash, keys, follow]
    # The default is a monerod on this machine, which must listen on Docker's bridge: loopback is out of reach.
    command: ["--node=${MONEROD_URL:-http://host.docker.internal:18081}", "--server=rxhashd:39094", --json]
    environment:
      RXHASH_NODE_LOGIN: ${MONEROD_LOGIN:-}
    extra_hosts: ["host.docker.internal:host-gateway"]
    # The image's check is for the server.
    healthcheck: {disable: true}
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/rxhash.json
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  prometheus:
  grafana:
