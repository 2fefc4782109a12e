# Lets `docker compose` work from here as it does from docker/.
name: flatserve
include:
  - docker/compose.yaml
