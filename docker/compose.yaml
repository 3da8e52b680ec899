# NDOPS_TOKEN=... docker compose -f docker/compose.yaml up --build
name: ndops

services:
  ndops:
    image: ndops
    pull_policy: build
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      NDOPS_TOKEN: ${NDOPS_TOKEN:?set NDOPS_TOKEN to the token that callers must send}
    volumes:
      - data:/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 310s
    deploy:
      replicas: 3
      resources:
        # Without limits each replica would size itself for the whole machine.
        limits:
          cpus: ${REPLICA_CPUS:-2}
          memory: ${REPLICA_MEMORY:-4g}

  nginx:
    image: nginx:1.28-alpine
    ports:
      - "${LISTEN:-127.0.0.1:8000}:8080"
    volumes:
      - ./nginx/ndops.conf:/etc/nginx/conf.d/default.conf:ro
      - ./nginx/replicas.conf:/etc/nginx/replicas.conf:ro
    depends_on:
      ndops:
        condition: service_healthy
    restart: unless-stopped

volumes:
  data:
