# The image's configuration. Whoever can reach its ports may run its models, and may not upload any.
listen:
  - unix: /run/computed/computed.sock
  - tcp: 0.0.0.0:8001
http: 0.0.0.0:8000
state_dir: /var/lib/computed
model_dir: /mnt/models
clients:
  admin: {users: [10001], admin: true} # computectl, inside the container
  guest: {anonymous: true, upload: false}
