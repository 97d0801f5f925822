# Three nodes behind nginx. Set server_name in nginx.conf, and put fullchain.pem and privkey.pem in ./tls. Set
# POSTGRES_PASSWORD, AGENTKERNEL_TOKEN, AGENTKERNEL_SECRET_KEY and a provider's key in ./.env. Then run in this folder:
#   docker compose up --build
name: agentkernel

x-node: &node
  # There is no `image`, because parallel builds that share an image name can fail.
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: cluster,otel
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
  environment:
    AGENTKERNEL_DATABASE_URL: postgresql://agentkernel@postgres/agentkernel
    AGENTKERNEL_REDIS_URL: redis://redis
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    AGENTKERNEL_TOKEN: ${AGENTKERNEL_TOKEN:?set it to a long random string}
    AGENTKERNEL_SECRET_KEY: ${AGENTKERNEL_SECRET_KEY:?set it to a long random string}
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:

services:
  node1: *node
  node2: *node
  node3: *node

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: agentkernel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random string}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agentkernel]
      interval: 2s

  redis:
    image: redis:7
    restart: unless-stopped
    # Persistence is off: Redis holds nothing that must survive a restart, and users' messages pass through it.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  nginx:
    image: nginx:stable
    restart: unless-stopped
    # nginx resolves the nodes' addresses only at startup, and a recreated node may have a new address.
    depends_on:
      node1: &restart_nginx { condition: service_started, restart: true }
      node2: *restart_nginx
      node3: *restart_nginx
    ports: ["443:443"]
    volumes:
      - ./nginx.conf:/site.conf:ro
      - ./tls:/etc/agentkernel:ro
    command:
      - sh
      - -c
      - >-
        sed 's/server 127.0.0.1:9991;/server node1:9991; server node2:9991; server node3:9991;/' /site.conf
        > /etc/nginx/conf.d/default.conf && exec nginx -g 'daemon off;'

volumes:
  postgres:
