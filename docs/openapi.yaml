openapi: 3.0.3
info:
  title: rxhash
  version: v1
  description: >-
    Computes and verifies RandomX proofs of work. These are the messages of the gRPC API as JSON, with bytes in hex.
    Every request names its key, so any server can answer it, and every request is safe to repeat. Later releases may
    add fields to responses, and reasons to errors. A request's X-Request-Id header comes back in its response.
servers:
  - url: http://127.0.0.1:39093
security:
  - {}
  - token: []

paths:
  /v1/hash:
    post:
      operationId: hash
      summary: Hashes a batch.
      description: Up to 16 items run on the CPU, unless routing asks for a GPU, for fast mode or for bulk priority.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/HashRequest"}
            example: {key: 74657374206b657920303030, items: [{input: "5468697320697320612074657374"}]}
      responses:
        "200":
          description: One result for each item, in order. An item that was not computed has an error.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HashResponse"}
        "400": {$ref: "#/components/responses/Failure"}
        "401": {$ref: "#/components/responses/Failure"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Failure"}
  /v1/verify:
    post:
      operationId: verify
      summary: Checks proofs of work. An invalid proof is a verdict, not an error.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/VerifyRequest"}
            example:
              key: 74657374206b657920303030
              items: [{input: "5468697320697320612074657374", difficulty: "4"}]
      responses:
        "200":
          description: One result for each item, in order. An item that was not computed has an error and no verdict.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/VerifyResponse"}
        "400": {$ref: "#/components/responses/Failure"}
        "401": {$ref: "#/components/responses/Failure"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Failure"}
  /v1/info:
    get:
      operationId: info
      summary: The server's version, limits, devices and queues, and what is wrong now.
      responses:
        "200":
          description: The state at this moment.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/GetServerInfoResponse"}
        "401": {$ref: "#/components/responses/Failure"}
        "403": {$ref: "#/components/responses/Forbidden"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required if the server has --token-file.}

  responses:
    Failure:
      description: The whole request failed. Repeat it after status 503.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
    Forbidden:
      description: The token lacks the right; or, with a body in plain text, --http-origin does not name the Origin.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
        text/plain: {}
    TooLarge:
      description: Too many items; or, with a body in HTML, a request past --max-request-size.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
        text/html: {}

  schemas:
    Hex:
      type: string
      pattern: ^([0-9a-fA-F]{2})*$
      description: Bytes in the order of monerod's hex. Either case in a request, and lower case in a response.
    Difficulty:
      description: From 1 to 2^128 - 1. A string is decimal, or hex after 0x. A number must be below 2^64.
      oneOf: [{type: string}, {type: integer, minimum: 1}]
    Mode:
      type: string
      enum: [MODE_UNSPECIFIED, MODE_LIGHT, MODE_FAST]
    DeviceKind:
      type: string
      enum: [DEVICE_KIND_UNSPECIFIED, DEVICE_KIND_CPU, DEVICE_KIND_GPU]
    Priority:
      type: string
      enum: [PRIORITY_UNSPECIFIED, PRIORITY_INTERACTIVE, PRIORITY_BULK]
    Verdict:
      type: string
      enum: [VERDICT_UNSPECIFIED, VERDICT_VALID, VERDICT_LOW_DIFFICULTY, VERDICT_HASH_MISMATCH]

    Routing:
      type: object
      description: Where and how the work should run. What is left out is the server's choice.
      additionalProperties: false
      properties:
        mode: {$ref: "#/components/schemas/Mode"}
        device_kind: {$ref: "#/components/schemas/DeviceKind"}
        priority: {$ref: "#/components/schemas/Priority"}
    Execution:
      type: object
      description: What computed a hash. mode_reason says why it ran in light mode.
      required: [device, mode]
      properties:
        device: {type: string, example: cpu}
        mode: {$ref: "#/components/schemas/Mode"}
        mode_reason: {type: string}
    Error:
      type: object
      description: Why something was not computed. It says nothing about whether a proof is valid.
      required: [reason, retryable]
      properties:
        reason: {type: string, pattern: "^ERROR_REASON_[A-Z_]+$", example: ERROR_REASON_QUEUE_FULL}
        message: {type: string}
        retryable: {type: boolean, description: "Whether it may succeed later, or on another server."}
    Failure:
      type: object
      required: [error]
      properties:
        error: {$ref: "#/components/schemas/Error"}

    HashItem:
      type: object
      description: An algorithm or a key that it leaves out comes from the request.
      required: [input]
      additionalProperties: false
      properties:
        algorithm: {type: string}
        key: {$ref: "#/components/schemas/Hex"}
        input: {$ref: "#/components/schemas/Hex"}
    HashRequest:
      type: object
      description: For Monero the key is the seed hash. The empty key is a key.
      required: [items]
      additionalProperties: false
      properties:
        algorithm: {type: string, default: rx/0}
        key: {$ref: "#/components/schemas/Hex"}
        items: {type: array, items: {$ref: "#/components/schemas/HashItem"}}
        routing: {$ref: "#/components/schemas/Routing"}
        include_commitments: {type: boolean}
    HashResult:
      type: object
      description: An error, or else the hash and, if it was asked for, the commitment.
      properties:
        error: {$ref: "#/components/schemas/Error"}
        hash: {$ref: "#/components/schemas/Hex"}
        commitment: {$ref: "#/components/schemas/Hex"}
        execution: {$ref: "#/components/schemas/Execution"}
    HashResponse:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/HashResult"}}

    VerifyItem:
      type: object
      description: >-
        The proof is a hashing blob in input, or a whole Monero block in block. claimed_hash is the RandomX hash that the
        miner reported. block_difficulty asks whether a share is also a block. A target, of 32 bytes with the most
        significant first, may stand in for either difficulty. What the item leaves out comes from the request.
      additionalProperties: false
      properties:
        algorithm: {type: string}
        key: {$ref: "#/components/schemas/Hex"}
        input: {$ref: "#/components/schemas/Hex"}
        block: {$ref: "#/components/schemas/Hex"}
        difficulty: {$ref: "#/components/schemas/Difficulty"}
        claimed_hash: {$ref: "#/components/schemas/Hex"}
        block_difficulty: {$ref: "#/components/schemas/Difficulty"}
        target: {$ref: "#/components/schemas/Hex"}
        block_target: {$ref: "#/components/schemas/Hex"}
    VerifyRequest:
      type: object
      description: For Monero the key is the seed hash. The algorithm is rx/0, or a whole block's own, unless it is named.
      required: [items]
      additionalProperties: false
      properties:
        algorithm: {type: string}
        key: {$ref: "#/components/schemas/Hex"}
        items: {type: array, items: {$ref: "#/components/schemas/VerifyItem"}}
        routing: {$ref: "#/components/schemas/Routing"}
        difficulty: {$ref: "#/components/schemas/Difficulty"}
        block_difficulty: {$ref: "#/components/schemas/Difficulty"}
        target: {$ref: "#/components/schemas/Hex"}
        block_target: {$ref: "#/components/schemas/Hex"}
    BlockInfo:
      type: object
      description: What a whole block was found to hold.
      properties:
        id: {$ref: "#/components/schemas/Hex"}
        height: {type: integer, format: int64}
        previous_id: {$ref: "#/components/schemas/Hex"}
        major_version: {type: integer}
        hashing_blob: {$ref: "#/components/schemas/Hex"}
        nonce_offset: {type: integer}
        algorithm: {type: string}
    VerifyResult:
      type: object
      description: >-
        An error, or else a verdict with the true hash. The hash is absent only if a claim's own commitment missed the
        difficulty, so that RandomX was not run.
      required: [meets_block_difficulty, rechecked]
      properties:
        error: {$ref: "#/components/schemas/Error"}
        verdict: {$ref: "#/components/schemas/Verdict"}
        hash: {$ref: "#/components/schemas/Hex"}
        commitment: {$ref: "#/components/schemas/Hex"}
        reached_difficulty: {type: string, description: "The highest difficulty that the proof meets, in decimal."}
        meets_block_difficulty: {type: boolean, description: True only of a valid proof.}
        block: {$ref: "#/components/schemas/BlockInfo"}
        execution: {$ref: "#/components/schemas/Execution"}
        rechecked: {type: boolean, description: Whether the CPU recomputed what a GPU had found.}
    VerifyResponse:
      type: object
      required: [results]
      properties:
        results: {type: array, items: {$ref: "#/components/schemas/VerifyResult"}}

    ServerState:
      type: string
      enum: [SERVER_STATE_UNSPECIFIED, SERVER_STATE_STARTING, SERVER_STATE_SERVING, SERVER_STATE_DRAINING, SERVER_STATE_FAILED]
    DeviceState:
      type: string
      enum: [DEVICE_STATE_UNSPECIFIED, DEVICE_STATE_STARTING, DEVICE_STATE_ACTIVE, DEVICE_STATE_FAILED]
    GetServerInfoResponse:
      type: object
      description: What the server is, what it allows and how it is doing. rxhash.proto describes each field.
      required: [version, state, problems]
      properties:
        version: {type: string}
        state: {$ref: "#/components/schemas/ServerState"}
        start_time: {$ref: "#/components/schemas/Timestamp"}
        uptime: {$ref: "#/components/schemas/Duration"}
        algorithms: {type: array, items: {$ref: "#/components/schemas/Algorithm"}}
        limits: {$ref: "#/components/schemas/Limits"}
        mode: {$ref: "#/components/schemas/Mode"}
        mode_reason: {type: string}
        backend_reason: {type: string}
        devices: {type: array, items: {$ref: "#/components/schemas/Device"}}
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
    Problem:
      type: object
      description: Something that is wrong now, its cause, and what to do. Later releases may add codes.
      required: [code, message, advice]
      properties:
        code: {type: string}
        message: {type: string}
        advice: {type: string}
    Timestamp:
      type: object
      description: Since 1970, in UTC.
      properties:
        seconds: {type: integer, format: int64}
        nanos: {type: integer}
    Duration:
      type: object
      properties:
        seconds: {type: integer, format: int64}
        nanos: {type: integer}
    Algorithm:
      type: object
      properties:
        name: {type: string}
        proves_by_commitment: {type: boolean}
        default_nonce_offset: {type: integer}
        big_endian: {type: boolean}
    Limits:
      type: object
      properties:
        max_key_bytes: {type: integer, format: int64}
        max_input_bytes: {type: integer, format: int64}
        max_block_bytes: {type: integer, format: int64}
        max_item_count: {type: integer, format: int64}
        max_request_bytes: {type: integer, format: int64}
    Queue:
      type: object
      properties:
        priority: {$ref: "#/components/schemas/Priority"}
        hash_count: {type: integer, format: int64}
        size_bytes: {type: integer, format: int64}
        max_hash_count: {type: integer, format: int64}
        max_size_bytes: {type: integer, format: int64}
    Device:
      type: object
      properties:
        name: {type: string}
        kind: {$ref: "#/components/schemas/DeviceKind"}
        model: {type: string}
        state: {$ref: "#/components/schemas/DeviceState"}
        failure: {type: string}
        code_path: {type: string}
        worker_count: {type: integer}
        light: {$ref: "#/components/schemas/DeviceMode"}
        fast: {$ref: "#/components/schemas/DeviceMode"}
        key_memory_limit_bytes: {type: integer, format: int64}
        key_memory_used_bytes: {type: integer, format: int64}
        scratchpad_bytes: {type: integer, format: int64}
        hash_count: {type: integer, format: int64}
        batch_count: {type: integer, format: int64}
        busy_seconds: {type: number}
        mismatch_count: {type: integer, format: int64}
        stages: {$ref: "#/components/schemas/GpuStages"}
        standby: {type: boolean}
        best_mode: {$ref: "#/components/schemas/Mode"}
        best_mode_reason: {type: string}
        recent_hashes_per_second: {type: number}
        uuid: {type: string}
        pci_address: {type: string}
        key_kernels: {$ref: "#/components/schemas/KeyKernels"}
    DeviceMode:
      type: object
      properties:
        available: {type: boolean}
        placement: {type: string}
        full_batch_size: {type: integer, format: int64}
        hashes_per_second: {type: number}
        hash_count: {type: integer, format: int64}
    GpuStages:
      type: object
      properties:
        seed_seconds: {type: number}
        fill_seconds: {type: number}
        generate_seconds: {type: number}
        compile_seconds: {type: number}
        execute_seconds: {type: number}
        final_hash_seconds: {type: number}
        longest_launch_seconds: {type: number}
    KeyKernels:
      type: object
      properties:
        assembled_count: {type: integer, format: int64}
        compiled_count: {type: integer, format: int64}
        failed_count: {type: integer, format: int64}
        last_failure: {type: string}
