# Three primaries with a replica each, and the demo against them.
# Addresses are fixed, because the nodes remember each other by them.
name: redstore-cluster

x-node: &node
  extends: {file: services.yaml, service: node}
  environment: {INCLUDE: redis.conf replicated.conf cluster.conf}

services:
  redis-1:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.11}}
    ports: ["127.0.0.1:7001:6379"]
    volumes: ["redis-1:/data"]
  redis-2:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.12}}
    ports: ["127.0.0.1:7002:6379"]
    volumes: ["redis-2:/data"]
  redis-3:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.13}}
    ports: ["127.0.0.1:7003:6379"]
    volumes: ["redis-3:/data"]
  redis-4:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.14}}
    ports: ["127.0.0.1:7004:6379"]
    volumes: ["redis-4:/data"]
  redis-5:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.15}}
    ports: ["127.0.0.1:7005:6379"]
    volumes: ["redis-5:/data"]
  redis-6:
    <<: *node
    networks: {default: {ipv4_address: 172.29.84.16}}
    ports: ["127.0.0.1:7006:6379"]
    volumes: ["redis-6:/data"]

  # Joins the nodes at the first start, and waits until they serve.
  create:
    image: redis:8
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    command:
      - sh
      - -ec
      - |
        if redis-cli -h redis-1 cluster info | grep -q '^cluster_slots_assigned:0'; then
          redis-cli --cluster create $$(seq -f '172.29.84.%g:6379' 11 16) \
            --cluster-replicas 1 --cluster-yes
        fi
        until redis-cli -h redis-1 cluster info | grep -q '^cluster_state:ok'; do sleep 1; done
    depends_on:
      redis-1: {condition: service_healthy}
      redis-2: {condition: service_healthy}
      redis-3: {condition: service_healthy}
      redis-4: {condition: service_healthy}
      redis-5: {condition: service_healthy}
      redis-6: {condition: service_healthy}

  demo:
    extends: {file: services.yaml, service: demo}
    environment:
      REDSTORE_URL: redis+cluster://:${REDIS_PASSWORD}@redis-1,redis-2,redis-3
    depends_on:
      create: {condition: service_completed_successfully}

networks:
  default:
    ipam:
      config: [{subnet: 172.29.84.0/24, ip_range: 172.29.84.128/25}]

volumes:
  redis-1:
  redis-2:
  redis-3:
  redis-4:
  redis-5:
  redis-6:
