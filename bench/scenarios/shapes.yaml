description: Ready-made requests that load a broker harder than clients can
replay: [single, 16k, 256k, 1000p, fsync, fetch16k, fetch1m]
duration: 1500ms
warmup: 500ms
