ARG BASE_IMAGE=python:3.11-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
 && apt-get install -y --no-install-recommends nginx-light \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --no-create-home fedbatch \
 && install -d -o 10001 -g 10001 /own

# Dependencies first, so that a change to the code does not install them again.
# Pass --build-arg EXTRAS=torch for neural models. PyPI's torch would bring several GB of CUDA.
ARG EXTRAS=""
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN case " ${EXTRAS} " in *" torch "*) \
        pip install --no-cache-dir --root-user-action=ignore --index-url "${TORCH_INDEX}" torch;; \
    esac
COPY pyproject.toml /src/
RUN python -c "import sys, tomllib; p = tomllib.load(open('/src/pyproject.toml', 'rb'))['project']; \
print(*p['dependencies'], *(r for e in sys.argv[1:] for r in p['optional-dependencies'][e]), sep='\n')" \
        ${EXTRAS} > /tmp/requirements.txt \
 && pip install --no-cache-dir --root-user-action=ignore -r /tmp/requirements.txt

# A container that starts as root must import nothing from /tmp, where its service user can write.
ENV HOME=/tmp \
    NUMBA_CACHE_DIR=/var/cache/fedbatch/numba \
    XDG_CACHE_HOME=/var/cache/fedbatch \
    PYTHONUNBUFFERED=1 \
    PYTHONSAFEPATH=1 \
    PYTHONNOUSERSITE=1 \
    FLWR_TELEMETRY_ENABLED=0 \
    FLWR_DISABLE_UPDATE_CHECK=1 \
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0

# The cache stays writable: on another kind of CPU, a container compiles once more and no further.
COPY . /src
RUN pip install --no-cache-dir --root-user-action=ignore --no-deps /src \
 && rm -rf /src \
 && python -m fedbatch.apps.warm_up \
 && chown -R 10001 /var/cache/fedbatch

USER 10001
WORKDIR /tmp
CMD ["fedbatch", "--help"]
