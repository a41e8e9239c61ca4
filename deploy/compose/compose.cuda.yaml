# Gives compose.yaml's server every GPU. The host needs the NVIDIA Container Toolkit, and driver 580 or later.
services:
  rxhashd:
    build:
      target: cuda
    environment:
      RXHASH_BACKEND: both
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, compute, utility]
