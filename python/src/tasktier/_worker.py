"""Runs one task of an Executor, on a node. It is the __main__ of a zip that also has cloudpickle.

Its argument is the caller's version of Python. It calls `function` on its part of `chunks`, a file that begins with their
offsets. What the calls gave goes in TASK_RESULT if it is small enough, and otherwise in the output `outcome`.
"""

import base64
import json
import os
import pickle
import struct
import sys
import traceback

FOLDER = "tasktier-call"
# In base64, and with its JSON, this is within the 4 KiB of TASK_RESULT.
SMALL = 3000


def call(folder: str, index: int) -> "list[object]":
    with open(os.path.join(folder, "function"), "rb") as file:
        function = pickle.load(file)
    with open(os.path.join(folder, "chunks"), "rb") as file:
        file.seek(8 * index)
        file.seek(struct.unpack("<Q", file.read(8))[0])
        chunk = pickle.load(file)
    return [function(*args) for args in chunk]


def outcome(folder: str, index: int) -> "tuple[bytes, bool]":
    """Returns the pickle of (pickled values or exception, traceback), and whether the calls raised."""
    import cloudpickle

    try:
        return pickle.dumps((cloudpickle.dumps(call(folder, index)), "")), False
    except BaseException as error:
        trace = traceback.format_exc()
        sys.stderr.write(trace)
        try:
            pickled = cloudpickle.dumps(error)
        except Exception:
            pickled = b""
        return pickle.dumps((pickled, trace)), True


def main() -> int:
    folder, result = os.path.join(os.environ["TASK_DIR"], FOLDER), os.environ["TASK_RESULT"]
    version, index, failed = "%d.%d" % sys.version_info[:2], int(os.environ["TASK_INDEX"]), True
    if version != sys.argv[1]:
        report = {"python": "%s (%s)" % (version, sys.executable)}
    else:
        sys.path.insert(1, os.environ["TASK_DIR"])
        pickled, failed = outcome(folder, index)
        if len(pickled) <= SMALL:
            report = {"pickle": base64.b64encode(pickled).decode()}
        else:
            report = {"output": "outcome"}
            with open(os.path.join(folder, "outcome"), "wb") as output:
                output.write(pickled)
    with open(result, "w") as file:
        json.dump(report, file)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
