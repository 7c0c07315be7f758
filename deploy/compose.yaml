# SYNAPSEA_HOSTNAME=mail.example.com docker compose -f deploy/compose.yaml up -d
name: synapsea
services:
  synapsea:
    build: ..
    restart: unless-stopped
    stop_grace_period: 25s
    environment:
      SYNAPSEA_HOSTNAME: ${SYNAPSEA_HOSTNAME:?set it to this server's name}
      SYNAPSEA_PUBLIC_URL: ${SYNAPSEA_PUBLIC_URL:-}
      SYNAPSEA_ALLOW_NETWORKS: ${SYNAPSEA_ALLOW_NETWORKS:-}
      SYNAPSEA_RELAY_URL: ${SYNAPSEA_RELAY_URL:-}
    ports:
      # Put a reverse proxy with TLS in front of this one.
      - "127.0.0.1:8080:8080"
      - "25:2525"
    volumes:
      - data:/data
volumes:
  data:
