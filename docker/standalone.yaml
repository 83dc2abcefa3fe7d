# One durable server, and the demo against it.
name: redstore-standalone

services:
  redis:
    extends: {file: services.yaml, service: node}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

  demo:
    extends: {file: services.yaml, service: demo}
    environment:
      REDSTORE_URL: redis://:${REDIS_PASSWORD}@redis:6379
    depends_on:
      redis: {condition: service_healthy}

volumes:
  redis:
