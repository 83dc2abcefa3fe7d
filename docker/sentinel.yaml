# A primary, two replicas and three Sentinels, and the demo against them.
# Addresses are fixed, because the Sentinels remember them and a stopped container loses its name.
name: redstore-sentinel

x-node: &node
  extends: {file: services.yaml, service: node}
  environment: {INCLUDE: redis.conf replicated.conf}

x-replica: &replica
  <<: *node
  environment: {INCLUDE: redis.conf replicated.conf, PRIMARY: 172.29.83.11 6379}

x-sentinel: &sentinel
  extends: {file: services.yaml, service: node}
  command:
    - sh
    - -ec
    - |
      if [ ! -f sentinel.conf ]; then
        echo "requirepass $$REDISCLI_AUTH" > sentinel.new
        echo "sentinel monitor redstore 172.29.83.11 6379 2" >> sentinel.new
        echo "sentinel auth-pass redstore $$REDISCLI_AUTH" >> sentinel.new
        cat /etc/redstore/sentinel.conf >> sentinel.new
        mv sentinel.new sentinel.conf
      fi
      exec redis-server sentinel.conf --sentinel
  healthcheck:
    test: [CMD-SHELL, redis-cli -p 26379 sentinel ckquorum redstore | grep -q ^OK]
  depends_on:
    redis-1: {condition: service_healthy}
    redis-2: {condition: service_healthy}
    redis-3: {condition: service_healthy}

services:
  redis-1:
    <<: *node
    networks: {default: {ipv4_address: 172.29.83.11}}
    ports: ["127.0.0.1:6381:6379"]
    volumes: ["redis-1:/data"]
  redis-2:
    <<: *replica
    networks: {default: {ipv4_address: 172.29.83.12}}
    ports: ["127.0.0.1:6382:6379"]
    volumes: ["redis-2:/data"]
  redis-3:
    <<: *replica
    networks: {default: {ipv4_address: 172.29.83.13}}
    ports: ["127.0.0.1:6383:6379"]
    volumes: ["redis-3:/data"]
  sentinel-1:
    <<: *sentinel
    networks: {default: {ipv4_address: 172.29.83.21}}
    ports: ["127.0.0.1:26381:26379"]
    volumes: ["sentinel-1:/data"]
  sentinel-2:
    <<: *sentinel
    networks: {default: {ipv4_address: 172.29.83.22}}
    ports: ["127.0.0.1:26382:26379"]
    volumes: ["sentinel-2:/data"]
  sentinel-3:
    <<: *sentinel
    networks: {default: {ipv4_address: 172.29.83.23}}
    ports: ["127.0.0.1:26383:26379"]
    volumes: ["sentinel-3:/data"]

  demo:
    extends: {file: services.yaml, service: demo}
    environment:
      REDSTORE_URL: redis+sentinel://:${REDIS_PASSWORD}@sentinel-1,sentinel-2,sentinel-3/redstore?sentinel_password=${REDIS_PASSWORD}
    depends_on:
      sentinel-1: {condition: service_healthy}
      sentinel-2: {condition: service_healthy}
      sentinel-3: {condition: service_healthy}

networks:
  default:
    ipam:
      config: [{subnet: 172.29.83.0/24, ip_range: 172.29.83.128/25}]

volumes:
  redis-1:
  redis-2:
  redis-3:
  sentinel-1:
  sentinel-2:
  sentinel-3:
