apiVersion: v2
name: rxhash
description: RandomX hashing and verification service for GPUs and CPUs
type: application
version: 0.3.0
appVersion: 0.3.0
