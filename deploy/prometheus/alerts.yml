groups:
  - name: rxhash
    rules:
      - alert: RxhashDown
        expr: up{job="rxhash"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          action: Check that rxhashd runs and that its --metrics-listen can be reached.

      - alert: RxhashAbsent
        expr: absent(up{job="rxhash"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no rxhashd at all."
          action: Check that the servers are deployed, and that the scrape job is named rxhash.

      - alert: RxhashNotReady
        expr: rxhash_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} runs but takes no work."
          action: GET /readyz on the metrics port gives the cause.

      - alert: RxhashRestarting
        expr: changes(process_start_time_seconds{job="rxhash"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          action: Read the end of its log. If it was killed for memory, lower --host-memory.

      - alert: RxhashCertificateExpiring
        expr: (rxhash_certificate_expiry_timestamp_seconds > 0) - time() < 3 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} expires within three days, or has expired."
          action: Renew it and send SIGHUP, or restart the pod. The log says if the new one was refused.

      - alert: RxhashReloadFailed
        expr: rxhash_reload_failed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not reload its {{ $labels.file }}, and goes on with the old file."
          action: The page /status says what is wrong with it. Mend it and send SIGHUP, since a restart would fail.

      - alert: RxhashInvalidShares
        # Over a fifth of a client's verdicts. The least count keeps a few bad shares of a quiet client from firing it.
        expr: |
          (sum by (instance, client) (increase(rxhash_client_verdicts_total{verdict!="valid"}[5m])) >= 20)
            / sum by (instance, client) (increase(rxhash_client_verdicts_total[5m])) > 0.2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the shares that {{ $labels.client }} sends to {{ $labels.instance }} are invalid."
          action: Check the key (seed hash) and the algorithm that it sends. If those are right, one of its miners is cheating.

      - alert: RxhashWrongHashes
        expr: increase(rxhash_audit_mismatches_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} computed a wrong hash."
          action: Check the GPU's ECC errors, clocks and cooling, and verify its recent proofs again elsewhere.

      - alert: RxhashDeviceOut
        expr: rxhash_device_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} is out of service."
          action: The command "rxhash info" gives the fault. Mend it, then restart rxhashd.

      - alert: RxhashRefusingWork
        expr: |
          sum by (instance) (rate(rxhash_rejections_total{reason="queue_full"}[5m]))
            / sum by (instance) (rate(rxhash_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $value | humanizePercentage }} of calls for a full queue."
          action: Add a server or slow the bulk clients. A longer queue only adds delay.

      - alert: RxhashCallsFailing
        expr: |
          sum by (instance) (rate(rxhash_requests_total{code=~"INTERNAL|DEADLINE_EXCEEDED"}[5m]))
            / sum by (instance) (rate(rxhash_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.instance }} fail or time out."
          action: Read the log for internal errors. For timeouts, look at queue waits and key builds.

      - alert: RxhashCannotCompute
        expr: |
          sum by (instance, reason) (rate(rxhash_item_errors_total{reason=~"key_does_not_fit|out_of_memory|device_failed|internal"}[2m])
            + rate(rxhash_rejections_total[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails good requests with {{ $labels.reason }}."
          action: The log gives the cause. For key_does_not_fit, release a pinned key or raise --host-memory.

      - alert: RxhashMalformedItems
        expr: |
          sum by (instance) (rate(rxhash_item_errors_total{reason!~"key_does_not_fit|out_of_memory|device_failed|internal"}[5m]))
            > 0.05 * sum by (instance) (rate(rxhash_hashes_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Many items sent to {{ $labels.instance }} are malformed."
          action: The lines "item failed" of the log say how. Mend the client, or raise the limit that it passes.

      - alert: RxhashTokensRefused
        expr: sum by (instance) (rate(rxhash_rejections_total{reason="unauthenticated"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing callers for their tokens."
          action: The lines "call refused" of the log name the peers. A client may have missed a change of token.

      - alert: RxhashCuttingConnections
        expr: rate(rxhash_connections_cut_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps cutting {{ $labels.port }} connections for its {{ $labels.reason }}."
          action: The log names the peers. If they are sound, raise --max-connections and ulimit -n, or --max-in-flight.

      - alert: RxhashLogBlocked
        expr: increase(rxhash_log_dropped_lines_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is dropping lines of its log."
          action: Check the program that reads its standard error, and the disk.

      - alert: RxhashSharesWaiting
        expr: |
          histogram_quantile(0.99,
            sum by (instance, le) (rate(rxhash_queue_wait_seconds_bucket{priority="interactive"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Interactive work waits over a second on {{ $labels.instance }}."
          action: Prepare keys ahead of their use, and give the server more CPU threads.

      - alert: RxhashKeyBuildsFailing
        expr: increase(rxhash_key_build_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.kind }} build failed on {{ $labels.device }} of {{ $labels.instance }}."
          action: The log gives the cause. Most often the budget is more than the memory that is free.

      - alert: RxhashGpuSkipped
        expr: rxhash_skipped_gpus > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} started without {{ $value }} of its GPUs."
          action: rxhash info names them and says why. Free them and restart, or name the others in --gpus.

      - alert: RxhashKeyKernelsFailing
        # Not increase(), which misses failures from before the first scrape.
        expr: |
          rxhash_key_kernel_failures_total > 0
            unless rxhash_key_kernel_failures_total == rxhash_key_kernel_failures_total offset 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} failed to make a key's kernel, and may be slow."
          action: rxhash info gives the cause. Check the driver's installation and free host memory.

      - alert: RxhashDatasetDoesNotFit
        expr: rate(rxhash_light_hashes_total{reason="no_memory"}[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} of {{ $labels.instance }} hashes a busy key in light mode."
          action: Raise --host-memory or --gpu-memory, or release pinned keys.
