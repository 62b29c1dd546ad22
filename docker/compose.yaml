# A server and three sites on one Docker host. In this folder:
#   export HERO_USER=$(id -u):$(id -g)
#   mkdir kits && docker compose run --build --rm init
#   docker compose up --detach
#   docker compose exec server hero deploy submit /kit demo --out /kit/runs/demo
name: hero

x-hero: &hero
  image: hero-flwr:cpu
  pull_policy: never
  user: ${HERO_USER:-1000:1000}
  init: true
  environment:
    HERO_CACHE: /kit/work/cache

x-site: &site
  <<: *hero
  command: [deploy, site, /kit]
  depends_on: [server]
  restart: unless-stopped

services:
  init:
    <<: *hero
    profiles: [init]
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [deploy, init, --out, /kits, --server, "server:9092", --sites, "3", --shared-data]
    volumes: ["./kits:/kits"]
  server:
    <<: *hero
    command: [deploy, server, /kit]
    restart: unless-stopped
    volumes: ["./kits/server:/kit"]
  site-0:
    <<: *site
    volumes: ["./kits/site-0:/kit"]
  site-1:
    <<: *site
    volumes: ["./kits/site-1:/kit"]
  site-2:
    <<: *site
    volumes: ["./kits/site-2:/kit"]
