# Two nodes and a contributor on one machine, to try things out. docs/docker.md explains it.
#
#   docker compose up --build --wait bank shop
#   docker compose exec shop mpc run psi-bucketize --peer bank --peer-dataset customers --input orders.csv --id id --features all --out result

x-container: &container
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *container
  command: [mpcnode, serve]
  depends_on:
    setup:
      condition: service_completed_successfully
  restart: unless-stopped
  stop_grace_period: 11m  # longer than drain_seconds

services:
  # Makes the homes and exchanges their cards. Real partners each make their own.
  setup:
    <<: *container
    command: [sh, /configs/setup.sh]
    working_dir: /data
    network_mode: none
    healthcheck:
      disable: true
    volumes: ["bank:/data/bank", "shop:/data/shop", "telco:/data/telco"]

  bank:
    <<: *node
    environment: {MPCNODE_HOME: /data/bank}
    working_dir: /data/bank
    volumes: ["bank:/data/bank"]

  shop:
    <<: *node
    environment: {MPCNODE_HOME: /data/shop}
    working_dir: /data/shop
    volumes: ["shop:/data/shop"]

  # A contributor serves nothing. It runs only on request: docker compose run --rm telco
  telco:
    <<: *container
    profiles: [contributor]
    command: [mpc, run, psi, --name, march, --parties, "bank,shop,telco", --input, calls.csv, --id, id, --detach]
    environment: {MPCNODE_HOME: /data/telco}
    working_dir: /data/telco
    healthcheck:
      disable: true
    volumes: ["telco:/data/telco"]

volumes:
  bank:
  shop:
  telco:
