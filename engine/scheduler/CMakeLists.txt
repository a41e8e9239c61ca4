rxhash_library(rxhash_scheduler
  SOURCES types/names.cc
          devices/device.cc devices/speed.cc
          queue/job_state.cc queue/jobs.cc queue/queue.cc
          batching/batches.cc batching/cpu_batcher.cc batching/gpu_batcher.cc batching/result_checker.cc
          planner/budget.cc planner/claims.cc planner/gpu_layout.cc planner/key_manager.cc planner/preparations.cc
          planner/ranking.cc planner/steps.cc
          engine.cc invariants.cc nonce_stream.cc runtime.cc scheduler.cc
  LIBRARIES rxhash_errors rxhash_keys absl::function_ref absl::str_format)
