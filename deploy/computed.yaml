# The configuration of the computed service. After a change: systemctl reload computed
# docs/configuration.md, among the installed documentation, explains every setting.

# Models to serve to every client: NAME.onnx, NAME.op or NAME/VERSION/model.onnx.
model_dir: /var/lib/computed/models

# REST and Prometheus's /metrics. A new address takes a restart.
# http: 127.0.0.1:8000

clients:
  admin: {users: [root], admin: true}

  # To let a user in: adduser USER computed-users
  # Each member has a share of device time, and uploads, of their own.
  users: {groups: [computed-users]}

  # For a caller on another machine, or for Prometheus, add the last two lines that
  # `computectl token NAME` prints. The token itself does not go here.
