COPY s (miner, key, input, nonce) FROM stdin;
a	\\xab	\\xcd	\N
\.
