{# Without a grace period of its own, podman kills a container that Compose asks to stop. #}
{% macro common() %}
    image: ${FEDBATCH_IMAGE:-fedbatch}
    security_opt: [no-new-privileges]
    cap_drop: [ALL]
    init: true
    stop_grace_period: 15s
{%- endmacro %}
{% macro build() %}
    build:
      context: .
      args:
        EXTRAS: ${EXTRAS:-{{ extras }}}
        TORCH_INDEX: ${TORCH_INDEX:-https://download.pytorch.org/whl/cpu}
    pull_policy: build
{%- endmacro %}
# Written by `fedbatch deploy`. To run it:
#
#   {{ command }}
{% if server %}
#
# SCENARIO picks a bundled scenario, or a file in this folder or in SCENARIO_DIR, where its data
# must be too. DEADLINE is the seconds to wait for a round's replies, and QUORUM the
# fewest nodes with which a round goes on.
{% else %}
#
# Before that, this checks the site's files and its way to the server:
#
#   {{ check }}
{% endif %}

{% if name %}
name: {{ name }}

{% endif %}
services:
{% if server %}
  superlink:
{{ build() }}
{{ common() }}
    healthcheck:
      test: bash -c '</dev/tcp/127.0.0.1/{{ layout.FLEET_PORT }}'
      interval: 5s
      start_period: 120s
    command: python -m fedbatch.apps.server_container {{ count }}
    # Root hands out the keys, then becomes this folder's owner. Flower and nginx never run as root.
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    environment:
      SCENARIO: ${SCENARIO:-{{ scenario }}}
      SCENARIO_DIR: ${SCENARIO_DIR:-.}
      HOST_PWD: ${PWD:-}
      DEADLINE: ${DEADLINE:-{{ deadline }}}
      QUORUM: ${QUORUM:-{{ quorum }}}
    {% if address %}
    ports: ["{{ "127.0.0.1:" if address.is_loopback }}{{ address.port }}:{{ layout.FLEET_PORT }}"]
    {% endif %}
    volumes:
      - .:{{ layout.PROJECT }}:ro,z
      - ${SCENARIO_DIR:-.}:{{ layout.SCENARIO_FOLDER }}:ro,z
      - ./results:{{ layout.RESULTS }}:z
      - state:{{ layout.STATE }}
    {% if address %}
      - ./secrets:/secrets:ro,z
    {% else %}
      - server-keys:{{ layout.KEYS }}
      - inputs:{{ layout.INPUTS }}
      {% for node in mounts %}
      - key-{{ node }}:{{ layout.NODE_KEYS }}/{{ node }}
      {% endfor %}
    {% endif %}
{% endif %}
{% for node in mounts %}
{% if server %}

{% endif %}
  supernode-{{ node }}:{{ " &node" if address }}
  {% if address %}
{{ build() }}
  {% else %}
    pull_policy: never
    depends_on: [superlink]
  {% endif %}
{{ common() }}
  {% if mounts[node] %}
    # Root copies the mounted files, which only their owner may read, and then gives up its rights.
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, KILL, SETGID, SETUID]
    tmpfs: [{{ layout.SITES }}]  # so that no copy of the site's rows stays on disk
  {% endif %}
  {% if address %}
    {% set program = "python -m fedbatch.apps.node_container %s:%d %d %d" | format(address.host, address.port, node, count) %}
    {% set program = program ~ " --own-key" * own_keys %}
    # While MASKS is `required`, this node refuses any run in which the server would see its messages.
    command: {{ program }} --masks ${MASKS:-{{ "required" if masked else "optional" }}}
    {% if address.is_loopback %}
    network_mode: host
    {% endif %}
    volumes:
  {% else %}
    command: python -m fedbatch.apps.node_container superlink:{{ layout.FLEET_PORT }} {{ node }} {{ count }} --give-up ${DEADLINE:-{{ deadline }}}
    volumes:
      - key-{{ node }}:{{ layout.KEYS }}:ro
      - inputs:{{ layout.INPUTS }}:ro
  {% endif %}
  {% if mounts[node] %}
      - ./own/site-{{ node }}:{{ layout.OWN }}:z
  {% else %}
      - own-{{ node }}:{{ layout.OWN }}
  {% endif %}
  {% for source, target in mounts[node] %}
      - {{ {"type": "bind", "source": source, "target": layout.GIVEN ~ target, "read_only": true, "bind": {"selinux": "z"} } | tojson | replace("$", "$$") }}
  {% endfor %}
  {% if address %}

  check:
    <<: *node
    profiles: [check]
    command: {{ program }} check
  {% endif %}
{% endfor %}
{% if server %}

volumes:
  state:
  {% if not address %}
  server-keys:
  inputs:
  {% for node in mounts %}
  key-{{ node }}:
  {% if not mounts[node] %}
  own-{{ node }}:
  {% endif %}
  {% endfor %}
  {% endif %}
{% endif %}
