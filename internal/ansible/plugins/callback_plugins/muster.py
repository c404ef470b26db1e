"""Reports each task's result on each host to muster, as lines of JSON."""

import json
import os
import shutil
import signal
import threading

from ansible.plugins.callback import CallbackBase

LIFELINE, REPORTS = 3, 4


def end_with_muster():
    """Muster never writes to the lifeline, so the read returns only if it has died."""
    os.read(LIFELINE, 1)
    shutil.rmtree(os.path.dirname(os.environ["MUSTER_ANSIBLE_SOCKET"]), ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def details(result):
    """Returns the parts of a result that a person reads. Ansible has applied no_log already."""
    lines = []
    for item in result.get("results") or ():
        if isinstance(item, dict):
            lines += details(item)
    for key in ("censored", "stdout", "module_stdout", "msg", "stderr", "module_stderr"):
        if result.get(key):
            lines.append(str(result[key]))
    return lines


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "muster"

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self._reports = open(REPORTS, "w", encoding="utf-8", buffering=1, closefd=False)
        self._held = set()
        threading.Thread(target=end_with_muster, daemon=True).start()

    def _report(self, status, result):
        lines = details(result._result)
        if result._task.action.rpartition(".")[2] == "debug" and not lines:
            lines = ["%s: %s" % pair for pair in result._result.items() if pair[0][0] != "_" and pair[0] not in ("changed", "failed")]
        if result._task._uuid in self._held:
            lines.append("[muster: a dry run keeps this task in check mode, in spite of its check_mode]")
        self._write(result._host, result._task, status, lines)

    def _write(self, host, task, status, lines):
        report = dict(host=host.get_name(), task=task.get_name(), status=status, details="\n".join(lines))
        self._reports.write(json.dumps(report) + "\n")

    def v2_runner_on_start(self, host, task):
        """Ansible calls this just before it forks the task's worker, which so sees the change."""
        if os.environ["MUSTER_ANSIBLE_DRY"] == "true":
            if task.check_mode is not True:
                self._held.add(task._uuid)
            task.check_mode = True
        if task.async_val and task.poll != 0:
            self._write(host, task, "async", [])

    def v2_runner_on_ok(self, result):
        self._report("changed" if result._result.get("changed") else "ok", result)

    def v2_runner_on_skipped(self, result):
        self._report("skipped", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._report("ignored" if ignore_errors else "failed", result)

    def v2_runner_on_unreachable(self, result):
        self._report("unreachable", result)
