# What the three compose files extend.
services:
  node:
    image: redis:8
    user: redis
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD to a long string of letters and digits}
      INCLUDE: redis.conf
    # Sentinel rewrites a node's file at each failover, so the node keeps it beside its data.
    command:
      - sh
      - -ec
      - |
        if [ ! -f node.conf ]; then
          for file in $$INCLUDE; do echo "include /etc/redstore/$$file"; done > node.new
          [ -z "$$PRIMARY" ] || echo "replicaof $$PRIMARY" >> node.new
          mv node.new node.conf
        fi
        exec redis-server node.conf --requirepass "$$REDISCLI_AUTH" --masterauth "$$REDISCLI_AUTH"
    volumes:
      - .:/etc/redstore:ro
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      timeout: 2s
      retries: 30

  demo:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    init: true
