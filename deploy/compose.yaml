# Its settings go into .env beside it; see "With Docker" in docs/production.md.
name: synapsea
services:
  synapsea:
    build: ..
    restart: unless-stopped
    stop_grace_period: 25s
    env_file:
      - path: .env
        required: false
    environment:
      # A proxy on the host comes from this network's gateway, and one in a container from the network itself.
      SYNAPSEA_TRUSTED_PROXIES: ${SYNAPSEA_TRUSTED_PROXIES:-${SUBNET:-172.30.25.0/24}}
      SYNAPSEA_SUBMISSION_TRUSTED_NETWORKS: ${SYNAPSEA_SUBMISSION_TRUSTED_NETWORKS:-${SUBNET:-172.30.25.0/24}}
    ports:
      # Put a reverse proxy with TLS in front of this one.
      - "127.0.0.1:8080:8080"
      - "127.0.0.1:2587:2587"
      - "25:2525"
    volumes:
      - data:/data
networks:
  # Applications in other containers join it, and reach this one as `synapsea`.
  default:
    name: synapsea
    ipam:
      config:
        - subnet: ${SUBNET:-172.30.25.0/24}
volumes:
  data:
