openapi: 3.0.3
info:
  title: rxhash
  version: v1
  description: >-
    Computes and verifies RandomX proofs of work. These are the messages of the gRPC API as JSON, with bytes in hex.
    Every request names its key, so any server can answer it, and every request is safe to repeat. Later releases may
    add fields to responses, and reasons to errors.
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
        "403": {$ref: "#/components/responses/ForeignPage"}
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
        "403": {$ref: "#/components/responses/ForeignPage"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "500": {$ref: "#/components/responses/Failure"}
        "503": {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required if the server has --token-file.}

  responses:
    Failure:
      description: The whole request failed. Repeat it after status 503.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Failure"}
    ForeignPage:
      description: The request has an Origin header that --http-origin does not name.
      content:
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
