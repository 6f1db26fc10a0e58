# One node. Keys and tokens go in a file named .env beside this one. See docs/deploy.md.
name: talaria

services:
  talaria:
    build: ..
    image: talaria
    restart: unless-stopped
    env_file:
      - path: .env
        required: false
    ports:
      - 127.0.0.1:8642:8642
    volumes:
      - data:/data
    extra_hosts:
      - host.docker.internal:host-gateway # for an Ollama on the host
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 30s
    ulimits:
      nofile: 65536
    logging:
      driver: local

volumes:
  data:
