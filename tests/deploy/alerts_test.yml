# For promtool. Each alert is quiet at one time, and fires at another for just the series that is at fault.
rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rxhash", instance="a"}', values: 1 0x60}
      - {series: 'up{job="rxhash", instance="b"}', values: 1x60}
      - {series: 'up{job="other", instance="c"}', values: 0x60}
    alert_rule_test:
      - {alertname: RxhashDown, eval_time: 2m}
      - alertname: RxhashDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: rxhash, instance: a}
            exp_annotations:
              summary: a does not answer scrapes.
              action: Check that rxhashd runs and that its --metrics-listen can be reached.

  - interval: 1m
    input_series:
      - {series: 'rxhash_ready{instance="a"}', values: 0x60}
      - {series: 'rxhash_ready{instance="slow start"}', values: 0x8 1x50}
    alert_rule_test:
      - {alertname: RxhashNotReady, eval_time: 9m}
      - alertname: RxhashNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: a runs but takes no work.
              action: GET /readyz on the metrics port gives the cause.

  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="rxhash", instance="a"}', values: 1x4 2x4 3x4 4x20}
    alert_rule_test:
      - {alertname: RxhashRestarting, eval_time: 12m}
      - alertname: RxhashRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: rxhash, instance: a}
            exp_annotations:
              summary: a keeps restarting.
              action: Read the end of its log. If it was killed for memory, lower --host-memory.

  - interval: 1m
    input_series:
      - {series: 'rxhash_audit_mismatches_total{instance="a", device="gpu0"}', values: 0x5 1x60}
      - {series: 'rxhash_audit_mismatches_total{instance="a", device="gpu1"}', values: 0x60}
    alert_rule_test:
      - {alertname: RxhashWrongHashes, eval_time: 5m}
      - alertname: RxhashWrongHashes
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, device: gpu0}
            exp_annotations:
              summary: gpu0 of a computed a wrong hash.
              action: Check the GPU's ECC errors, clocks and cooling, and verify its recent proofs again elsewhere.

  - interval: 1m
    input_series:
      - {series: 'rxhash_device_healthy{instance="a", device="gpu0"}', values: 1 0x60}
      - {series: 'rxhash_device_healthy{instance="a", device="cpu"}', values: 0 1x60}
    alert_rule_test:
      - {alertname: RxhashDeviceOut, eval_time: 5m}
      - alertname: RxhashDeviceOut
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: gpu0}
            exp_annotations:
              summary: gpu0 of a is out of service.
              action: The command "rxhash info" gives the fault. Mend it, then restart rxhashd.

  - interval: 1m
    input_series:
      - {series: 'rxhash_requests_total{instance="a"}', values: 0+1000x60}
      - {series: 'rxhash_rejections_total{instance="a", reason="queue_full"}', values: 0+250x60}
      - {series: 'rxhash_rejections_total{instance="a", reason="unauthenticated"}', values: 0+250x60}
      - {series: 'rxhash_requests_total{instance="b"}', values: 0+1000x60}
      - {series: 'rxhash_rejections_total{instance="b", reason="queue_full"}', values: 0+5x60}
    alert_rule_test:
      - {alertname: RxhashRefusingWork, eval_time: 4m}
      - alertname: RxhashRefusingWork
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a refuses 25% of calls for a full queue.
              action: Add a server or slow the bulk clients. A longer queue only adds delay.

  - interval: 1m
    input_series:
      - {series: 'rxhash_requests_total{instance="a", code="INTERNAL"}', values: 0+10x60}
      - {series: 'rxhash_requests_total{instance="a", code="DEADLINE_EXCEEDED"}', values: 0+10x60}
      - {series: 'rxhash_requests_total{instance="a", code="INVALID_ARGUMENT"}', values: 0+20x60}
    alert_rule_test:
      - {alertname: RxhashCallsFailing, eval_time: 4m}
      - alertname: RxhashCallsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: 50% of calls to a fail or time out.
              action: Read the log for internal errors. For timeouts, look at queue waits and key builds.

  - interval: 1m
    input_series:
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="a", priority="interactive", le="1"}', values: 0+90x60}
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="a", priority="interactive", le="10"}', values: 0+100x60}
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="a", priority="interactive", le="+Inf"}', values: 0+100x60}
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="b", priority="bulk", le="1"}', values: 0+90x60}
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="b", priority="bulk", le="10"}', values: 0+100x60}
      - {series: 'rxhash_queue_wait_seconds_bucket{instance="b", priority="bulk", le="+Inf"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: RxhashSharesWaiting, eval_time: 9m}
      - alertname: RxhashSharesWaiting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Interactive work waits over a second on a.
              action: Prepare keys ahead of their use, and give the server more CPU threads.

  - interval: 1m
    input_series:
      - {series: 'rxhash_key_build_failures_total{instance="a", device="cpu", kind="dataset"}', values: 0x5 1x60}
    alert_rule_test:
      - {alertname: RxhashKeyBuildsFailing, eval_time: 25m}
      - alertname: RxhashKeyBuildsFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: cpu, kind: dataset}
            exp_annotations:
              summary: A dataset build failed on cpu of a.
              action: The log gives the cause. Most often the budget is more than the memory that is free.

  - interval: 1m
    input_series:
      - {series: 'rxhash_light_hashes_total{instance="a", device="cpu", reason="no_memory"}', values: 0+100x60}
      - {series: 'rxhash_light_hashes_total{instance="a", device="gpu0", reason="requested"}', values: 0+100x60}
    alert_rule_test:
      - {alertname: RxhashDatasetDoesNotFit, eval_time: 25m}
      - alertname: RxhashDatasetDoesNotFit
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: cpu, reason: no_memory}
            exp_annotations:
              summary: cpu of a hashes a busy key in light mode.
              action: Raise --host-memory or --gpu-memory, or release pinned keys.

  - interval: 1m
    input_series:
      - {series: 'up{job="rxhash", instance="a"}', values: 1x10 stale}
      - {series: 'up{job="other", instance="b"}', values: 1x60}
    alert_rule_test:
      - {alertname: RxhashAbsent, eval_time: 14m}
      - alertname: RxhashAbsent
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, job: rxhash}
            exp_annotations:
              summary: Prometheus knows of no rxhashd at all.
              action: Check that the servers are deployed, and that the scrape job is named rxhash.

  - interval: 1m
    input_series:
      - {series: 'rxhash_item_errors_total{instance="a", reason="key_does_not_fit"}', values: 0+28x60}
      - {series: 'rxhash_rejections_total{instance="a", reason="key_does_not_fit"}', values: 0x60}
      - {series: 'rxhash_item_errors_total{instance="once", reason="out_of_memory"}', values: 0x3 1x50}
      - {series: 'rxhash_rejections_total{instance="once", reason="out_of_memory"}', values: 0x60}
      - {series: 'rxhash_item_errors_total{instance="b", reason="key_missing"}', values: 0+28x60}
      - {series: 'rxhash_rejections_total{instance="b", reason="key_missing"}', values: 0x60}
    alert_rule_test:
      - {alertname: RxhashCannotCompute, eval_time: 3m}
      - alertname: RxhashCannotCompute
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, reason: key_does_not_fit}
            exp_annotations:
              summary: a fails good requests with key_does_not_fit.
              action: The log gives the cause. For key_does_not_fit, release a pinned key or raise --host-memory.

  - interval: 1m
    input_series:
      - {series: 'rxhash_item_errors_total{instance="a", reason="key_missing"}', values: 0+10x60}
      - {series: 'rxhash_hashes_total{instance="a"}', values: 0x60}
      - {series: 'rxhash_item_errors_total{instance="b", reason="key_missing"}', values: 0+10x60}
      - {series: 'rxhash_hashes_total{instance="b"}', values: 0+1000x60}
    alert_rule_test:
      - {alertname: RxhashMalformedItems, eval_time: 9m}
      - alertname: RxhashMalformedItems
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Many items sent to a are malformed.
              action: The lines "item failed" of the log say how. Mend the client, or raise the limit that it passes.

  - interval: 1m
    input_series:
      - {series: 'rxhash_rejections_total{instance="a", reason="unauthenticated"}', values: 0+1x60}
      - {series: 'rxhash_rejections_total{instance="once", reason="unauthenticated"}', values: 0 1x60}
    alert_rule_test:
      - {alertname: RxhashTokensRefused, eval_time: 9m}
      - alertname: RxhashTokensRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a keeps refusing callers for their tokens.
              action: The lines "call refused" of the log name the peers. A client may have missed a change of token.

  - interval: 1m
    input_series:
      - {series: 'rxhash_connections_cut_total{instance="a", port="grpc", reason="memory_limit"}', values: 0+1x60}
      - {series: 'rxhash_connections_cut_total{instance="once", port="grpc", reason="memory_limit"}', values: 0 50x60}
    alert_rule_test:
      - {alertname: RxhashCuttingConnections, eval_time: 9m}
      - alertname: RxhashCuttingConnections
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, port: grpc, reason: memory_limit}
            exp_annotations:
              summary: a keeps cutting grpc connections for its memory_limit.
              action: The log names the peers. If they are sound, raise --max-connections and ulimit -n, or --max-in-flight.

  - interval: 1m
    input_series:
      - {series: 'rxhash_log_dropped_lines_total{instance="a"}', values: 0x5 9x50}
    alert_rule_test:
      - {alertname: RxhashLogBlocked, eval_time: 4m}
      - alertname: RxhashLogBlocked
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a is dropping lines of its log.
              action: Check the program that reads its standard error, and the disk.

  - interval: 1m
    input_series:
      - {series: 'rxhash_skipped_gpus{instance="a"}', values: 2x60}
      - {series: 'rxhash_skipped_gpus{instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: RxhashGpuSkipped, eval_time: 9m}
      - alertname: RxhashGpuSkipped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a started without 2 of its GPUs.
              action: rxhash info names them and says why. Free them and restart, or name the others in --gpus.

  - interval: 1m
    input_series:
      - {series: 'rxhash_key_kernel_failures_total{instance="a", device="gpu0"}', values: 1x90}
      - {series: 'rxhash_key_kernel_failures_total{instance="a", device="gpu1"}', values: 0x90}
    alert_rule_test:
      - {alertname: RxhashKeyKernelsFailing, eval_time: 70m}
      - alertname: RxhashKeyKernelsFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, device: gpu0}
            exp_annotations:
              summary: gpu0 of a failed to make a key's kernel, and may be slow.
              action: rxhash info gives the cause. Check the driver's installation and free host memory.

  - interval: 1h
    input_series:
      - {series: 'rxhash_certificate_expiry_timestamp_seconds{instance="a"}', values: 262800x2}
      - {series: 'rxhash_certificate_expiry_timestamp_seconds{instance="no-tls"}', values: 0x2}
      - {series: 'rxhash_certificate_expiry_timestamp_seconds{instance="renewed"}', values: 262800 262800 8000000}
    alert_rule_test:
      - {eval_time: 1h, alertname: RxhashCertificateExpiring}
      - eval_time: 2h
        alertname: RxhashCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The certificate of a expires within three days, or has expired.
              action: Renew it and send SIGHUP, or restart the pod. The log says if the new one was refused.

  - interval: 1m
    input_series:
      - {series: 'rxhash_certificate_expiry_timestamp_seconds{instance="expired"}', values: 60x10}
    alert_rule_test:
      - eval_time: 5m
        alertname: RxhashCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: expired}
            exp_annotations:
              summary: The certificate of expired expires within three days, or has expired.
              action: Renew it and send SIGHUP, or restart the pod. The log says if the new one was refused.

  - interval: 1m
    input_series:
      - {series: 'rxhash_reload_failed{instance="a", file="tokens"}', values: 0 1x9 0x9}
      - {series: 'rxhash_reload_failed{instance="a", file="certificate"}', values: 0x20}
      - {series: 'rxhash_reload_failed{instance="mended at once", file="tokens"}', values: 0x3 1 0x15}
    alert_rule_test:
      - {alertname: RxhashReloadFailed, eval_time: 2m}
      - alertname: RxhashReloadFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: tokens}
            exp_annotations:
              summary: a could not reload its tokens, and goes on with the old file.
              action: The page /status says what is wrong with it. Mend it and send SIGHUP, since a restart would fail.
      - {alertname: RxhashReloadFailed, eval_time: 12m}

  # At minute 10 a small client misses a key change. Its shares are 1% of the server's, and fewer than the bad ones
  # that a large client always has.
  - interval: 1m
    input_series:
      - {series: 'rxhash_client_verdicts_total{instance="a", client="small", verdict="valid"}', values: 0+100x10 1000x20}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="small", verdict="hash_mismatch"}', values: 0x10 50+50x20}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="small", verdict="low_difficulty"}', values: 0x10 50+50x20}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="large", verdict="valid"}', values: 0+10000x30}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="large", verdict="low_difficulty"}', values: 0+300x30}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="quiet", verdict="valid"}', values: 0x30}
      - {series: 'rxhash_client_verdicts_total{instance="a", client="quiet", verdict="hash_mismatch"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: RxhashInvalidShares, eval_time: 10m}
      - alertname: RxhashInvalidShares
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, client: small}
            exp_annotations:
              summary: 100% of the shares that small sends to a are invalid.
              action: Check the key (seed hash) and the algorithm that it sends. If those are right, one of its miners is cheating.
