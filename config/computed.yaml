# A configuration for computed. Copy it to /etc/computed/computed.yaml, or pass it with --config.
# Every setting is optional. Apart from model_dir, the values here are the defaults of a daemon run by root.
# `computed --check-config --config FILE` checks a file, and docs/configuration.md explains each setting.

# Where gRPC clients connect. A TCP port needs `clients`.
listen:
  - unix: /run/computed/computed.sock
  # - tcp: 0.0.0.0:8001
  #   tls: {cert: server.pem, key: server.key, client_ca: ca.pem}

# The same protocol over REST. It is off when absent, and also takes {tcp:, tls:}.
# http: 127.0.0.1:8000

# Compiled kernels are kept in kernels/ here. Relative paths start at this file's folder.
state_dir: /var/lib/computed

# Functions to serve from the start: NAME.onnx, NAME.op or NAME/VERSION/model.onnx.
model_dir: /srv/models

# Checks after every kernel that it stayed inside its buffers. This is slow, and for finding faults.
guard: false

log:
  format: text                 # or logfmt or json
  all_calls: false             # log each call that succeeds too

cache:
  max_size: 2GiB # of kernels on disk; the least recently used go first
  specialise_after: 1s # of device time for each kernel, before a shape gets a plan of its own

limits:
  max_request: 512MiB # one request
  max_buffered: 2GiB # all requests in progress
  max_run_time: 60s # that one request may hold a device
  shutdown_delay: 0s # after SIGTERM, not ready but still taking calls, for a load balancer to notice
  shutdown_grace: 30s # to finish accepted work after SIGTERM
  max_compile_time: 10m
  max_compile_memory: 8GiB
  max_start_time: 60s # for a driver to list its cards, and for a device to open
  max_transfer_time: 5m # for a client to send one message, or to take one
  max_stream_idle: 1h # that an inference stream may have no request
  tensor_lease: 10m # that a kept tensor lasts after its latest use or renewal

# With no list, there is one cpu device with all cores, and each GPU once. A list serves only what it names,
# numbered in its order within each back end.
# devices:
#   - backend: cpu      # cpu:0
#     cores: 0-3        # or [0, 2]; when absent, all that the daemon may use
#     memory: 4GiB      # when absent, three quarters of the machine's
#     isa: avx2         # auto, avx512, avx2, neon or generic
#   - backend: cuda     # cuda:0 and cuda:1
#     cards: [0, 1]     # indices in PCI order, or UUIDs; when absent, every card
#     memory: 20GiB     # of each card; when absent, nine tenths of it
#     preallocate: true # take that memory at the start, and not as it is needed
#   - backend: opencl   # takes the same settings as cuda

# With no clients, the daemon's user and root are admins, and nobody else is served.
# clients:
#   ops: {users: [root], admin: true}
#   lab: {groups: [lab]}       # each member is a client, lab/USER
#   alice:
#     token_sha256: HASH       # from `computectl token`; or `certificate: NAME`
#     devices: [cpu:0, cuda:*] # when absent, all
#     models: ["resnet*"]      # when absent, all
#     weight: 3                # share of device time; default 1
#     priority: normal         # high, normal or low
#     memory: 2GiB             # on each device; when absent, no quota
#     max_queued: 64           # default 1024
#     upload: true
#     upload_quota: 4GiB
#     max_uploads: 1024
#     native_kernels: false    # default: admins only
#     all_metrics: false       # for a scraper: /metrics shows it everything
#   guest: {anonymous: true, devices: [cpu:0]}
