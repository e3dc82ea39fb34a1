# Written by `fedbatch deploy`. To run it:
#
#   docker compose up --exit-code-from superlink
#
# SCENARIO picks a bundled scenario, or a file in this folder or in SCENARIO_DIR, where its data
# must be too. DEADLINE is the seconds to wait for a round's replies, and QUORUM the
# fewest nodes with which a round goes on.

services:
  superlink:
    build:
      context: .
      args:
        EXTRAS: ${EXTRAS:-}
        TORCH_INDEX: ${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
    pull_policy: build
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
    healthcheck:
      test: bash -c '</dev/tcp/127.0.0.1/8443'
      interval: 5s
      start_period: 120s
    command: python -m fedbatch.apps.server_container 4
    # Root hands out the keys, then becomes this folder's owner. Flower and nginx never run as root.
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    environment:
      SCENARIO: ${SCENARIO:-compose}
      SCENARIO_DIR: ${SCENARIO_DIR:-.}
      HOST_PWD: ${PWD:-}
      DEADLINE: ${DEADLINE:-300}
      QUORUM: ${QUORUM:-}
    volumes:
      - .:/project:ro,z
      - ${SCENARIO_DIR:-.}:/scenario:ro,z
      - ./results:/results:z
      - state:/state
      - server-keys:/keys
      - inputs:/inputs
      - key-0:/node-keys/0
      - key-1:/node-keys/1
      - key-2:/node-keys/2
      - key-3:/node-keys/3

  supernode-0:
    pull_policy: never
    depends_on: [superlink]
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
    command: python -m fedbatch.apps.node_container superlink:8443 0 4 --give-up ${DEADLINE:-300}
    volumes:
      - key-0:/keys:ro
      - inputs:/inputs:ro
      - own-0:/own

  supernode-1:
    pull_policy: never
    depends_on: [superlink]
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
    command: python -m fedbatch.apps.node_container superlink:8443 1 4 --give-up ${DEADLINE:-300}
    volumes:
      - key-1:/keys:ro
      - inputs:/inputs:ro
      - own-1:/own

  supernode-2:
    pull_policy: never
    depends_on: [superlink]
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
    command: python -m fedbatch.apps.node_container superlink:8443 2 4 --give-up ${DEADLINE:-300}
    volumes:
      - key-2:/keys:ro
      - inputs:/inputs:ro
      - own-2:/own

  supernode-3:
    pull_policy: never
    depends_on: [superlink]
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
    command: python -m fedbatch.apps.node_container superlink:8443 3 4 --give-up ${DEADLINE:-300}
    volumes:
      - key-3:/keys:ro
      - inputs:/inputs:ro
      - own-3:/own

volumes:
  state:
  server-keys:
  inputs:
  key-0:
  own-0:
  key-1:
  own-1:
  key-2:
  own-2:
  key-3:
  own-3:
