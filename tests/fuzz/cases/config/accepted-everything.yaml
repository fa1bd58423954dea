listen: [{unix: /run/a.sock}, {tcp: "[::]:8001"}]
http: 127.0.0.1:8000
state_dir: state
cache: {max_size: 1.5GiB, specialise_after: 10ms}
limits: {max_request: 5MB, shutdown_grace: 0}
devices:
  - &first {backend: cpu, cores: "0-3,8", memory: 4GiB, isa: generic}
  - {<<: *first, cores: [4, 5]}
  - {backend: cuda, cards: 0-1, preallocate: true}
  - {backend: opencl, cards: [GPU-0b9d3a52-0000-4000-8000-000000000000]}
clients:
  ops: {users: [root, 12], admin: true}
  lab: {groups: 0, devices: ["cuda:*", cpu:1], models: ["res*"], weight: 0.5, priority: low}
  alice: {token_sha256: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08, max_queued: 64}
  guest: {anonymous: true, upload: false, memory: 1GiB}
