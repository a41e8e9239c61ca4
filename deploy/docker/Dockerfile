# From the repository's root:
#   docker build -f deploy/docker/Dockerfile --target cpu -t rxhash:VERSION .
#   docker build -f deploy/docker/Dockerfile --target cuda -t rxhash:VERSION-cuda .
# The server listens on every IPv4 address, so it starts only with TLS or --allow-insecure.

# Any Debian 12, and any image that has the CUDA Toolkit in /usr/local/cuda-13.0.
ARG BASE_IMAGE=docker.io/library/debian:12-slim
ARG TOOLKIT_IMAGE=docker.io/nvidia/cuda:13.0.0-devel-ubuntu24.04

FROM $TOOLKIT_IMAGE AS toolkit

FROM $BASE_IMAGE AS source
WORKDIR /src
COPY scripts/common.sh scripts/
RUN ["bash", "-c", "source scripts/common.sh && install_packages \"${build_packages[@]}\""]
COPY . .

FROM source AS build-cpu
RUN scripts/build -DRXHASH_CUDA=OFF \
 && cmake --install build --prefix /opt/rxhash --component runtime \
 && cmake --install build --prefix /opt/rxhash --component libraries

FROM source AS build-cuda
COPY --from=toolkit /usr/local/cuda-13.0 /usr/local/cuda
RUN scripts/build -DCMAKE_CUDA_COMPILER=/usr/local/cuda/bin/nvcc \
 && cmake --install build --prefix /opt/rxhash --component runtime \
 && cmake --install build --prefix /opt/rxhash --component libraries

FROM $BASE_IMAGE AS runtime
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/rxhash/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV RXHASH_LISTEN=0.0.0.0:39094
ENV RXHASH_METRICS_LISTEN=0.0.0.0:39095
USER 65532:65532
EXPOSE 39094 39095
HEALTHCHECK --start-period=2m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:39095/readyz"]
ENTRYPOINT ["rxhashd"]

# The CUDA runtime is linked statically, and the NVIDIA Container Toolkit mounts the driver.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
# CUDA 13.0 needs driver 580 or later. With an older one, the Container Toolkit refuses to start the container.
ENV NVIDIA_REQUIRE_CUDA="cuda>=13.0"
# Where GKE mounts the driver.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
# Shares run on the CPU and bulk work on both. Without a GPU the server exits, unless it is given --backend=auto.
ENV RXHASH_BACKEND=both
COPY --from=build-cuda /opt/rxhash /opt/rxhash

FROM runtime AS cpu
COPY --from=build-cpu /opt/rxhash /opt/rxhash
