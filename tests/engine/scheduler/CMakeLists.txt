rxhash_test(scheduler_test
  SOURCES cpu_history_test.cc fairness_test.cc history_test.cc invariants_test.cc key_memory_test.cc key_traffic_test.cc load_test.cc model_test.cc
          nonce_stream_test.cc rig.cc routing_test.cc shared_dataset_test.cc simulation.cc trust_test.cc
  LIBRARIES rxhash_scheduler rxhash_fakes)
