"""Runs Ansible's commands through muster's own SSH connections.

Each request is one connection to muster's socket: a line of JSON, then the
command's input. The answer is one JSON object.
"""

import base64
import io
import json
import os
import shlex
import shutil
import socket

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: muster
short_description: Reach hosts through muster
description: Logins, jump hosts and host keys stay in muster.
author: muster
extends_documentation_fragment: [connection_pipelining]
options:
  muster_host:
    description: The host's name in muster.
    vars: [{name: muster_host}]
  remote_user:
    description: The user that the playbook expects to be.
    vars: [{name: ansible_user}, {name: ansible_ssh_user}]
"""


class Connection(ConnectionBase):
    transport = "muster"
    has_pipelining = True

    def _connect(self):
        self._connected = True
        return self

    def close(self):
        self._connected = False

    def reset(self):
        self._ask(io.BytesIO(), reset=True)

    def exec_command(self, cmd, in_data=None, sudoable=True):
        return self._ask(io.BytesIO(in_data or b""), command=cmd, become=bool(sudoable and self.become))

    def put_file(self, in_path, out_path):
        with open(in_path, "rb") as content:
            self._copy(content, "cat >" + shlex.quote(out_path))

    def fetch_file(self, in_path, out_path):
        content = self._copy(io.BytesIO(), "cat <" + shlex.quote(in_path))
        with open(out_path, "wb") as out:
            out.write(content)

    def _copy(self, stdin, command):
        code, stdout, stderr = self._ask(stdin, command=command)
        if code != 0:
            raise AnsibleError("cannot copy the file: " + stderr.decode(errors="replace"))
        return stdout

    def _ask(self, stdin, **request):
        host = self.get_option("muster_host")
        if not host:
            raise AnsibleConnectionFailure(
                "%s is not one of this stage's hosts, and a playbook reaches no others. Add it to the stage"
                % self._play_context.remote_addr
            )
        request.update(host=str(host), user=str(self.get_option("remote_user") or ""))
        with socket.socket(socket.AF_UNIX) as muster:
            muster.connect(os.environ["MUSTER_ANSIBLE_SOCKET"])
            try:
                with muster.makefile("wb") as out:
                    out.write(json.dumps(request).encode() + b"\n")
                    shutil.copyfileobj(stdin, out)
                muster.shutdown(socket.SHUT_WR)
            except OSError:
                pass  # The command ended without reading all its input; the answer says how.
            with muster.makefile("rb") as answers:
                answer = json.loads(answers.readline())
        if answer["error"]:
            raise AnsibleConnectionFailure(answer["error"])
        return answer["exit"], base64.b64decode(answer["stdout"] or ""), base64.b64decode(answer["stderr"] or "")
