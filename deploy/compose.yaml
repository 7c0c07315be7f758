# Its settings go into .env beside it; see "With Docker" in docs/production.md.
name: synapsea
services:
  synapsea:
    build: ..
    restart: unless-stopped
    stop_grace_period: 25s
    env_file: .env
    ports:
      # Put a reverse proxy with TLS in front of this one.
      - "127.0.0.1:8080:8080"
      - "25:2525"
    volumes:
      - data:/data
volumes:
  data:
