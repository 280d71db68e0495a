"""The echo as a worker."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    if message["method"] == "request":
        answer = {"jsonrpc": "2.0", "id": message["id"], "result": {"params": message["params"]["params"]}}
        sys.stdout.write(json.dumps(answer) + "\n")
        sys.stdout.flush()
